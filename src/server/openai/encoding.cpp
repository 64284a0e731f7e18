#include "server/openai/encoding.hpp"

#include <fmt/core.h>

#include <numeric>
#include <optional>

#include "base/memory_caps.hpp"
#include "server/errors.hpp"
#include "server/openai/field_names.hpp"
#include "server/openai/refusal.hpp"

namespace pestle::server {
namespace {

/// An answer with more takes about a millisecond to write.
constexpr std::size_t small_answer_values = 16384;

/// Under Pestle's and TEI's name, Voyage's or vLLM's.
std::optional<bool> read_truncate(const Field& body) {
  refuse_if_set(body, {"truncate_prompt_tokens", "-1", "truncate"});
  if (const Field flag = body[body["truncate"] ? "truncate" : "truncation"]) return flag.boolean();
  return body["truncate_prompt_tokens"] ? std::optional(true) : std::nullopt;
}

/// Owns all that it needs, since it may outlast the list of models.
struct EncoderAnswer {
  decltype(EncoderOrder::describe) describe;
  std::string model;
  std::filesystem::path folder;
  std::shared_ptr<Exchange> exchange;

  void write(const EncoderWorker::Outcome& outcome) const {
    try {
      if (outcome.error) return refuse(refusal_of(*outcome.error));
      exchange->respond({200, "application/json", body_of(outcome)});
    } catch (const std::exception& error) {
      refuse(Refusal(500, message_of(error)));
    }
  }

  std::string body_of(const EncoderWorker::Outcome& outcome) const {
    const Encodings& encodings = outcome.encodings;
    const auto tokens = std::accumulate(encodings.tokens.begin(), encodings.tokens.end(), std::int64_t{0});
    JsonFields fields = describe(outcome.request, encodings);
    fields.emplace_back("model", model);
    fields.emplace_back("usage", JsonText::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}}));
    fields.emplace_back("truncated", JsonText::array(std::vector<JsonText>(encodings.truncated.begin(),
                                                                           encodings.truncated.end())));
    return JsonText::object(fields).text();
  }

  void refuse(const Refusal& refusal) const {
    respond_with_error(*exchange, refusal.status, without_folder(refusal.what(), folder), refusal.code);
  }
};

}  // namespace

void answer(EncoderOrder order, const ServedModel& served, const std::shared_ptr<Exchange>& exchange,
            AnswerThread& answer_thread) {
  const EncoderAnswer pending{std::move(order.describe), served.name, served.info.folder, exchange};
  EncoderWorker& worker = *served.worker;
  order.request.count_work = [exchange] { return exchange->count_work(); };
  const std::shared_ptr<EncoderWorker::Job> job =
      worker.prepare(std::move(order.request), [pending, &answer_thread](EncoderWorker::Outcome outcome) {
        if (outcome.encodings.values.size() <= small_answer_values) return pending.write(outcome);
        answer_thread.post([pending, outcome = std::move(outcome)] { pending.write(outcome); });
      });
  // First, since the worker may run many batches before this thread runs again.
  exchange->on_abandoned([&worker, weak = std::weak_ptr(job)] {
    if (const auto abandoned = weak.lock()) worker.cancel(abandoned);
  });
  worker.submit(job);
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

}  // namespace pestle::server
