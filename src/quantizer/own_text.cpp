#include "quantizer/own_text.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/json_text.hpp"
#include "loading/loaded_model.hpp"
#include "loading/prepared_model.hpp"
#include "quantizer/calibration.hpp"
#include "quantizer/seeds.hpp"

namespace pestle::quantizer {
namespace {

constexpr std::int64_t written_tokens = 256;
constexpr std::int64_t users_passage_tokens = 512;
constexpr std::int64_t least_passages = 24;
constexpr std::int64_t most_passages = 208;

/// How many passages are written at once, which changes no token. More is faster, as long as their keys and
/// values take no more memory than the weights do.
std::int64_t count_writers(const ModelInfo& model) {
  const std::uint64_t each =
      (written_tokens + 2 * device::page_tokens) * model.kv_bytes_per_token + 3 * model.state_bytes;
  return std::clamp<std::int64_t>(
      static_cast<std::int64_t>(model.weight_bytes / std::max<std::uint64_t>(each, 1)), 12, 66);
}

/// Every third passage is a document. The chats differ in their system message, and in whether the model
/// thinks.
std::optional<std::string> chat_prompt(const text::ChatTemplate& chat_template, std::int64_t index) {
  if (index % 3 == 1 || !chat_template.exists()) return std::nullopt;
  const std::int64_t number = index - (index + 1) / 3;
  const auto render = [&](bool has_system_message) {
    std::vector<JsonText> messages;
    if (has_system_message)
      messages.push_back(JsonText::object({{"role", "system"}, {"content", "You are a helpful assistant."}}));
    messages.push_back(JsonText::object({{"role", "user"}, {"content", request_number(number)}}));
    const JsonText settings = JsonText::object({{"enable_thinking", number % 2 == 1}});
    return chat_template.render_timeless(
        JsonText::object({{"messages", JsonText::array(messages)}, {"chat_template_kwargs", settings}})
            .text());
  };
  for (const bool has_system_message : {number % 5 != 4, false}) {
    try {
      return render(has_system_message).text;
    } catch (const Error&) {
      continue;  // Some templates take no system message, and a broken one leaves the documents.
    }
  }
  return std::nullopt;
}

engine::Request request_for(const LoadedModel& model, std::int64_t index, std::int64_t context) {
  const std::optional<std::string> chat = chat_prompt(model.tokenizer.chat_template, index);
  std::vector<TokenId> prompt =
      model.tokenizer.pipeline.encode(chat.value_or(opening_number(index)), {.add_special_tokens = !chat});
  if (std::ssize(prompt) > context / 2) prompt.erase(prompt.begin() + 1, prompt.end() - context / 2 + 1);
  return {.id = static_cast<std::size_t>(index),
          .prompt = prompt,
          .max_tokens = std::min(written_tokens, context - std::ssize(prompt)),
          .sampling = {.temperature = chat ? 0.7F : 0.9F,
                       .min_p = 0.02F,
                       .seed = static_cast<std::uint64_t>(index)},
          .end_ids = model.generation.end_ids};
}

}  // namespace

std::vector<Passage> write_own_text(const std::filesystem::path& folder, const Subject& subject,
                                    const cpu::CpuOptions& processor, const Report& report) {
  const std::int64_t context = std::min(subject.context, calibration_step_tokens);
  if (context < 4) fail("{}: a context of {} tokens is too short to calibrate on", folder.string(), context);
  // It fits wherever the result will. Options that change a token must not depend on the machine.
  LoadOptions options{.quant = "q4", .kv = "q8", .context = static_cast<int>(context), .draft = "none"};
  options.observer.on_progress = [&](const Progress& /*progress*/) { report(0); };
  const std::unique_ptr<LoadedModel> model = load_prepared(folder, options, nullptr, [&] {
    PreparedModel prepared(folder, std::make_unique<cpu::CpuDevice>(processor), options);
    prepared.require_room(options);
    return prepared;
  });

  std::vector<Passage> passages(std::clamp(subject.head.view.columns / 4, least_passages, most_passages));
  const std::int64_t writers = count_writers(model->info);
  std::int64_t started = 0;
  double written = 0;
  while (started < std::ssize(passages) || !model->engine->idle()) {
    for (; started < std::ssize(passages) && model->engine->running() < writers; ++started) {
      engine::Request request = request_for(*model, started, context);
      passages[started] = {request.prompt, std::ssize(request.prompt)};
      model->engine->submit(std::move(request));
    }
    for (const engine::Event& event : model->engine->step()) {
      if (!event.token) fail("the model's logits are NaN or infinite, so it cannot be quantized");
      Passage& passage = passages[event.request];
      passage.tokens.push_back(*event.token);
      written +=
          event.ending
              ? static_cast<double>(written_tokens + passage.prompt_length + 1 - std::ssize(passage.tokens))
              : 1;
    }
    report(written / static_cast<double>(written_tokens * std::ssize(passages)));
  }
  return passages;
}

std::vector<TokenId> as_numbers(std::span<const Passage> passages) {
  std::vector<TokenId> numbers;
  for (const auto& [tokens, prompt_length] : passages) {
    numbers.insert(numbers.end(), {static_cast<TokenId>(tokens.size()), static_cast<TokenId>(prompt_length)});
    numbers.insert(numbers.end(), tokens.begin(), tokens.end());
  }
  return numbers;
}

std::vector<Passage> passages_from(std::span<const TokenId> numbers, const Subject& subject) {
  const auto is_foreign = [&](TokenId token) { return token < 0 || token >= subject.head.view.rows; };
  std::vector<Passage> passages;
  for (; numbers.size() > 2; numbers = numbers.subspan(2 + numbers[0])) {
    const std::int64_t most = std::min({std::ssize(numbers) - 2, subject.context, calibration_step_tokens});
    if (numbers[1] < 1 || numbers[0] <= numbers[1] || numbers[0] > most) return {};
    const std::span<const TokenId> tokens = numbers.subspan(2, numbers[0]);
    if (std::ranges::any_of(tokens, is_foreign)) return {};
    passages.push_back({{tokens.begin(), tokens.end()}, numbers[1]});
  }
  return passages;
}

std::vector<Passage> cut_into_passages(std::span<const TokenId> tokens, const Subject& subject,
                                       std::int64_t most_tokens) {
  const std::int64_t length = std::min(subject.context, users_passage_tokens);
  const std::int64_t count = ceil_div(std::min(std::ssize(tokens), most_tokens), length);
  std::vector<Passage> passages;
  for (std::int64_t index = 0; index < count; ++index) {
    const Range part = even_part(std::ssize(tokens), count, index);
    const std::span<const TokenId> own = tokens.subspan(part.begin, std::min(part.size(), length));
    passages.push_back({{own.begin(), own.end()}});
  }
  return passages;
}

}  // namespace pestle::quantizer
