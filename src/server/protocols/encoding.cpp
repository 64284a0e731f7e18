#include "server/protocols/encoding.hpp"

#include <fmt/core.h>

#include <numeric>
#include <optional>

#include "base/memory_caps.hpp"
#include "server/protocols/field_names.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

/// An answer with more takes about a millisecond to write.
constexpr std::size_t small_answer_values = 16384;
constexpr std::size_t values_per_labelled_text = 256;

/// Under Pestle's and TEI's name, Voyage's or vLLM's.
std::optional<bool> read_truncate(const Field& body) {
  refuse_if_set(body, {"truncate_prompt_tokens", "-1", "truncate"});
  if (const Field flag = body[body["truncate"] ? "truncate" : "truncation"]) return flag.boolean();
  return body["truncate_prompt_tokens"] ? std::optional(true) : std::nullopt;
}

struct EncoderAnswer {
  Lease served;
  EncoderOrder order;
  std::shared_ptr<Exchange> exchange;

  void write(const Encodings& encodings) const {
    try {
      exchange->respond({200, "application/json", body_of(encodings)});
    } catch (const std::exception& error) {
      refuse(Refusal(500, message_of(error)));
    }
  }

  /// Nothing, if the task has failed and the request has been refused.
  std::optional<Encodings> result_of(Encoding& task) const {
    try {
      return task.take_result();
    } catch (const InputError& error) {
      refuse(refusal_of(in_own_words(error)));
    } catch (const std::exception&) {
      refuse(refusal_of(error_from(std::current_exception())));
    }
    return std::nullopt;
  }

  Error in_own_words(const InputError& error) const {
    const std::string input = fmt::format("the input at index {}", error.index());
    if (error.kind() != Error::Kind::context_overflow) return error.at(input);
    return Error(
        fmt::format("{} is longer than the context of {} tokens; shorten it, or have it cut by setting "
                    "truncate to true or by starting the server with --truncate",
                    input, served->info.context),
        error.kind());
  }

  std::string body_of(const Encodings& encodings) const {
    const auto tokens = std::accumulate(encodings.tokens.begin(), encodings.tokens.end(), std::int64_t{0});
    JsonFields fields = order.describe(order.request, encodings);
    fields.emplace_back("model", served->name);
    fields.emplace_back("usage", JsonText::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}}));
    fields.emplace_back("truncated", JsonText::array(std::vector<JsonText>(encodings.truncated.begin(),
                                                                           encodings.truncated.end())));
    return JsonText::object(fields).text();
  }

  void refuse(const Refusal& refusal) const {
    exchange->respond(
        error_response(refusal.status, without_folder(refusal.what(), served->info.folder), refusal.code));
  }
};

}  // namespace

void answer(EncoderOrder order, const Lease& served, const Call& call) {
  const std::shared_ptr<Exchange>& exchange = call.exchange;
  const auto pending =
      std::make_shared<const EncoderAnswer>(EncoderAnswer{served, std::move(order), exchange});
  const EncoderRequest& request = pending->order.request;
  EncoderInputs inputs{.texts = request.texts, .query = request.query, .classifies = request.classifies};
  if (request.texts.empty()) inputs.token_ids = request.token_ids;
  const std::shared_ptr<Encoding> task = served->worker->prepare(inputs, request.options);
  task->count_work = [exchange] { return exchange->count_work(); };
  task->listener = [pending, &answer_thread = call.answer_thread](Encoding& ended) {
    std::optional<Encodings> result = pending->result_of(ended);
    if (!result) return;
    if (result->values.size() + result->labels.size() * values_per_labelled_text <= small_answer_values)
      return pending->write(*result);
    answer_thread.post([pending, large = *std::move(result)] { pending->write(large); });
  };
  // First, since the worker may run many batches before this thread runs again.
  exchange->on_abandoned([weak = std::weak_ptr(task)] {
    if (const auto abandoned = weak.lock()) abandoned->cancel();
  });
  served->worker->submit(task);
}

EncoderOptions read_encoder_options(const Field& body, const ServedModel& served) {
  EncoderOptions options{.truncate = read_truncate(body).value_or(served.truncates)};
  if (const Field prefix = body["prefix"]) options.prefix = read_repeated_text(prefix);
  return options;
}

const std::string& read_repeated_text(const Field& text) {
  if (text.string().size() > limits::repeated_bytes)
    text.refuse(
        fmt::format("has {} bytes, but the limit is {}", text.string().size(), limits::repeated_bytes));
  return text.string();
}

std::size_t count_inputs(const Field& list, std::size_t most) {
  if (list.size() == 0) list.refuse("must not be empty");
  if (list.size() > most) list.refuse(fmt::format("has {} items, but the limit is {}", list.size(), most));
  return list.size();
}

std::vector<std::string> read_texts(const Field& input) {
  if (input.is_string()) return {input.string()};
  if (!input.is_array()) input.refuse_type("a string or an array of strings");
  std::vector<std::string> texts(count_inputs(input, limits::embedding_inputs));
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = input.item(i).string();
  return texts;
}

}  // namespace pestle::server
