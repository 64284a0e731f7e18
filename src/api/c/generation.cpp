#include "api/c/arguments.hpp"
#include "api/c/handles.hpp"
#include "api/c/status.hpp"
#include "api/shared_model.hpp"
#include "base/error.hpp"

struct pestle::c::Replies {
  std::vector<Completion> each;
};

using namespace pestle;
using namespace pestle::c;

namespace {

static_assert(PESTLE_FINISH_STOP == static_cast<int>(FinishReason::stop) &&
              PESTLE_FINISH_LENGTH == static_cast<int>(FinishReason::length) &&
              PESTLE_FINISH_CANCELLED == static_cast<int>(FinishReason::cancelled));

constexpr pestle_generate_options generate_defaults{.max_tokens = PESTLE_DEFAULT,
                                                    .top_k = PESTLE_DEFAULT,
                                                    .temperature = PESTLE_DEFAULT,
                                                    .top_p = PESTLE_DEFAULT,
                                                    .min_p = PESTLE_DEFAULT,
                                                    .repetition_penalty = PESTLE_DEFAULT,
                                                    .seed = PESTLE_RANDOM_SEED,
                                                    .cache_prompt = 1,
                                                    .think = PESTLE_DEFAULT,
                                                    .beams = PESTLE_DEFAULT};

using Prompts = std::vector<std::vector<TokenId>>;
struct Asked {
  Prompts prompts;
  std::vector<PictureFile> pictures;
};
using PromptMaker = FunctionRef<Asked(const Tokenizer&, const ChatOptions&)>;

GenerateOptions convert(const pestle_generate_options& given, const std::atomic<bool>* cancel) {
  GenerateOptions options{.max_tokens = unless_default(given.max_tokens),
                          .temperature = unless_default(given.temperature),
                          .top_k = unless_default(given.top_k),
                          .top_p = unless_default(given.top_p),
                          .min_p = unless_default(given.min_p),
                          .repetition_penalty = unless_default(given.repetition_penalty),
                          .stop = texts_at(given.stop, given.stop_count, "stop"),
                          .ignore_eos = given.ignore_eos != 0,
                          .cancel = cancel,
                          .presence_penalty = given.presence_penalty,
                          .frequency_penalty = given.frequency_penalty,
                          .cache_prompt = given.cache_prompt != 0};
  if (given.seed != PESTLE_RANDOM_SEED) options.seed = given.seed;
  if (given.json_schema != nullptr) options.json_schema = given.json_schema;
  if (given.cache_salt != nullptr) options.cache_salt = given.cache_salt;
  if (given.regex != nullptr) options.regex = given.regex;
  if (given.grammar != nullptr) options.grammar = given.grammar;
  const std::span<const TokenId> stops =
      array_at(given.stop_token_ids, given.stop_token_count, "stop_token_ids");
  options.stop_token_ids.assign(stops.begin(), stops.end());
  options.min_tokens = given.min_tokens;
  options.beams = unless_default(given.beams);
  return options;
}

Object<pestle_replies> keep(Prompts prompts, std::vector<Update> replies) {
  auto kept = std::make_shared<Replies>();
  for (std::size_t index = 0; index < replies.size(); ++index) {
    Completion completion{.text = std::move(replies[index].text),
                          .prompt_ids = std::move(prompts[index]),
                          .finish_reason = *replies[index].finish_reason,
                          .seed = replies[index].seed};
    for (const ScoredToken& token : replies[index].tokens) completion.ids.push_back(token.id);
    kept->each.push_back(std::move(completion));
  }
  return kept;
}

pestle_status generate(pestle_model* model, const pestle_generate_options* options, pestle_replies** replies,
                       PromptMaker make_prompts) {
  return status_of([&] {
    if (replies != nullptr) *replies = nullptr;
    const auto found = find(model);
    found->require(ModelKind::decoder);
    const pestle_generate_options given = read_options(options, generate_defaults);
    const auto cancel = find_if_given(given.cancel);
    ChatOptions chat{.parse_special = given.parse_special != 0};
    if (given.think != PESTLE_DEFAULT) chat.think = given.think != 0;
    Asked asked = make_prompts(found->tokenizer(), chat);
    Request request{.prompts = std::move(asked.prompts), .options = convert(given, cancel.get())};
    request.options.pictures = std::move(asked.pictures);
    const auto stream = [&](const Update& update) {
      if (given.on_text == nullptr || update.text.empty()) return true;
      return given.on_text(given.user, update.reply, update.text.c_str(), update.text.size()) == 0;
    };
    std::vector<Update> whole = found->generate(request, {.on_update = stream});
    if (replies != nullptr)
      *replies = issue<pestle_replies>(keep(std::move(request.prompts), std::move(whole)));
  });
}

}  // namespace

pestle_status pestle_generate_options_init(pestle_generate_options* options, size_t size) {
  return status_of([&] { write_defaults(generate_defaults, options, size); });
}

pestle_status pestle_generate(pestle_model* model, const char* prompt, const pestle_generate_options* options,
                              pestle_replies** replies) {
  return generate(model, options, replies, [&](const Tokenizer& tokenizer, const ChatOptions& /*chat*/) {
    return Asked{{tokenizer.encode(text_at(prompt, "prompt"))}};
  });
}

pestle_status pestle_generate_batch(pestle_model* model, const char* const* prompts, size_t count,
                                    const pestle_generate_options* options, pestle_replies** replies) {
  return generate(model, options, replies, [&](const Tokenizer& tokenizer, const ChatOptions& /*chat*/) {
    Prompts encoded;
    for (const std::string& prompt : texts_at(prompts, count, "prompts"))
      encoded.push_back(tokenizer.encode(prompt));
    return Asked{std::move(encoded)};
  });
}

pestle_status pestle_generate_ids(pestle_model* model, const int32_t* ids, size_t count,
                                  const pestle_generate_options* options, pestle_replies** replies) {
  return generate(model, options, replies, [&](const Tokenizer& /*tokenizer*/, const ChatOptions& /*chat*/) {
    const std::span<const TokenId> prompt = array_at(ids, count, "ids");
    return Asked{Prompts(1, std::vector(prompt.begin(), prompt.end()))};
  });
}

pestle_status pestle_chat(pestle_model* model, const pestle_message* messages, size_t count,
                          const pestle_generate_options* options, pestle_replies** replies) {
  return pestle_chat_with_pictures(model, messages, count, nullptr, 0, options, replies);
}

pestle_status pestle_chat_with_pictures(pestle_model* model, const pestle_message* messages, size_t count,
                                        const pestle_picture* pictures, size_t picture_count,
                                        const pestle_generate_options* options, pestle_replies** replies) {
  return generate(model, options, replies, [&](const Tokenizer& tokenizer, const ChatOptions& chat) {
    std::vector<Message> conversation;
    for (const pestle_message& message : array_at(messages, count, "messages")) {
      conversation.push_back({std::string(text_at(message.role, "a message's role")),
                              std::string(text_at(message.content, "a message's content"))});
    }
    if (conversation.empty()) reject_argument("a chat needs at least one message");
    for (const pestle_picture& picture : array_at(pictures, picture_count, "pictures")) {
      const std::string name = fmt::format("pictures[{}]", &picture - pictures);
      if (picture.message >= count)
        reject_argument("{} is for message {}, but there are only {}", name, picture.message, count);
      const std::span bytes = array_at(static_cast<const char*>(picture.bytes), picture.size, name);
      conversation[picture.message].pictures.push_back(
          PictureFile::of_bytes({bytes.begin(), bytes.end()}, name));
    }
    ChatPrompt prompt = tokenizer.chat_prompt(conversation, chat);
    return Asked{{std::move(prompt.ids)}, std::move(prompt.pictures)};
  });
}

pestle_status pestle_replies_get(pestle_replies* replies, size_t prompt, pestle_reply* reply, size_t size) {
  return status_of([&] {
    const auto found = find(replies);
    if (prompt >= found->each.size())
      reject_argument("there is no prompt {}: the call had {}", prompt, found->each.size());
    const Completion& completion = found->each[prompt];
    const pestle_reply whole{.text = completion.text.c_str(),
                             .text_size = completion.text.size(),
                             .ids = completion.ids.data(),
                             .id_count = completion.ids.size(),
                             .prompt_tokens = completion.prompt_ids.size(),
                             .finish_reason = static_cast<std::int32_t>(completion.finish_reason),
                             .seed = completion.seed};
    write_struct(whole, reply, size, "reply");
  });
}

pestle_status pestle_replies_free(pestle_replies* replies) {
  return status_of([&] { withdraw(replies); });
}
