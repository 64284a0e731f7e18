#include "server/openai/answer.hpp"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <mutex>
#include <random>

#include "base/memory_caps.hpp"
#include "server/errors.hpp"
#include "server/openai/refusal.hpp"

namespace pestle::server {
namespace {

/// An answer with more takes over a millisecond to write.
constexpr std::size_t small_answer_tokens = 2048;
constexpr std::size_t small_answer_bytes = 65536;

/// Hears one request's updates on the service's thread, and writes them there until the answer proves large.
class Answer : public std::enable_shared_from_this<Answer> {
 public:
  Answer(Order order, MakeWriter make_writer, const Lease& served, std::shared_ptr<Exchange> exchange,
         AnswerThread& answer_thread)
      : served_(served),
        order_(std::move(order)),
        writer_(make_writer(order_, served->tokenizer)),
        exchange_(std::move(exchange)),
        answer_thread_(answer_thread),
        id_(unique_id(writer_->names().id_prefix)),
        model_(served->name),
        unfinished_(order_.request.prompts.size() * order_.request.choices),
        replies_(order_.stream ? 0 : unfinished_),
        cached_tokens_(order_.request.prompts.size()) {
    order_.request.options.cancel = &is_dropped_;
  }

  const Request& request() const { return order_.request; }

  /// The thread that submitted and the service's both call it, as either may be first.
  void begin() {
    if (order_.stream) std::call_once(begun_, [this] { exchange_->begin_events(); });
  }

  void hear(Update update) {
    if (has_failed_) throw Error("the answer could not be written");  // which cancels the request
    if (!order_.stream) gathered_tokens_ += update.tokens.size() * (1 + request().logprobs.value_or(0));
    // It never shrinks, so no update overtakes another.
    if (order_.echoed_tokens + gathered_tokens_ <= small_answer_tokens &&
        order_.echoed_bytes <= small_answer_bytes) {
      return write(std::move(update));
    }
    answer_thread_.post([self = shared_from_this(), update = std::move(update)]() mutable {
      try {
        self->write(std::move(update));
      } catch (const std::exception&) {
        self->has_failed_ = true;
      }
    });
  }

  /// The client is gone: the service cancels the request, and what waits to be written need not be.
  void drop() { is_dropped_ = true; }

 private:
  void write(Update update) {
    if (unfinished_ == 0 || is_dropped_) return;
    begin();
    if (update.error) return fail(refusal_of(*update.error));
    if (update.finish_reason == FinishReason::cancelled) {
      return fail(Refusal(503, "the server cancelled the request", "cancelled"));
    }
    try {
      count(update);
      order_.stream ? stream(update) : gather(std::move(update));
    } catch (const std::exception& error) {
      fail(Refusal(500, message_of(error)));
      throw;  // which cancels the request
    }
  }

  void count(const Update& update) {
    completion_tokens_ += std::ssize(update.tokens);
    if (update.finish_reason) --unfinished_;
    // A prompt's other choices may find it in the cache only because its first put it there.
    if (update.reply % request().choices != 0) return;
    int& cached = cached_tokens_[update.reply / request().choices];
    cached = std::max(cached, update.cached_tokens);
  }

  void stream(const Update& update) {
    for (JsonText& choice : writer_->pieces(update)) {
      JsonFields chunk = envelope({std::move(choice)});
      if (order_.include_usage) chunk.emplace_back("usage", std::nullopt);
      exchange_->send_event(JsonText::object(chunk).text());
    }
    if (unfinished_ > 0) return;
    if (order_.include_usage) exchange_->send_event(with_usage(envelope({})));
    exchange_->send_event("[DONE]");
    exchange_->end_events();
  }

  void gather(Update&& update) {
    Update& reply = replies_[update.reply];
    reply.append(std::move(update));
    if (unfinished_ > 0) return;
    std::vector<JsonText> choices;
    choices.reserve(replies_.size());
    for (const Update& whole : replies_) choices.push_back(writer_->whole(whole));
    exchange_->respond({200, "application/json", with_usage(envelope(choices))});
  }

  void fail(const Refusal& refusal) {
    unfinished_ = 0;
    const std::string message = without_folder(refusal.what(), served_->info.folder);
    if (!order_.stream) return respond_with_error(*exchange_, refusal.status, message, refusal.code);
    exchange_->send_event(error_body(refusal.status, message, refusal.code));
    exchange_->end_events();
  }

  JsonFields envelope(const std::vector<JsonText>& choices) {
    JsonFields fields{{"id", id_},
                      {"object", order_.stream ? writer_->names().chunk_object : writer_->names().object},
                      {"created", created_},
                      {"model", model_},
                      {"choices", JsonText::array(choices)}};
    if (!std::exchange(prompt_described_, true)) writer_->describe_prompt(fields);
    return fields;
  }

  std::string with_usage(JsonFields fields) const {
    std::int64_t prompt = 0;
    std::int64_t cached = 0;
    // The service runs a BOS token in place of an empty prompt.
    for (const std::vector<TokenId>& ids : request().prompts)
      prompt += std::max<std::int64_t>(std::ssize(ids), 1);
    for (const int tokens : cached_tokens_) cached += tokens;
    fields.emplace_back(
        "usage",
        JsonText::object({{"prompt_tokens", prompt},
                          {"completion_tokens", completion_tokens_},
                          {"total_tokens", prompt + completion_tokens_},
                          {"prompt_tokens_details", JsonText::object({{"cached_tokens", cached}})}}));
    return JsonText::object(fields).text();
  }

  const Lease served_;
  Order order_;
  const std::unique_ptr<ChoiceWriter> writer_;
  const std::shared_ptr<Exchange> exchange_;
  AnswerThread& answer_thread_;
  const JsonText id_;
  const JsonText model_;
  const std::int64_t created_ = std::time(nullptr);
  std::once_flag begun_;
  std::atomic<bool> is_dropped_ = false;
  std::atomic<bool> has_failed_ = false;
  std::size_t gathered_tokens_ = 0;  ///< With their alternatives. For the service's thread only.
  bool prompt_described_ = false;
  std::size_t unfinished_;
  std::vector<Update> replies_;
  std::vector<int> cached_tokens_;  ///< Of each prompt.
  std::int64_t completion_tokens_ = 0;
};

}  // namespace

void answer(Order order, MakeWriter make_writer, const Lease& served,
            const std::shared_ptr<Exchange>& exchange, AnswerThread& answer_thread) {
  const auto pending =
      std::make_shared<Answer>(std::move(order), make_writer, served, exchange, answer_thread);
  // First, since the service may take many steps before this thread runs again.
  exchange->on_abandoned([weak = std::weak_ptr(pending)] {
    if (const auto abandoned = weak.lock()) abandoned->drop();
  });
  served->service->submit(pending->request(), [pending](Update update) { pending->hear(std::move(update)); });
  pending->begin();
}

std::string unique_id(std::string_view prefix) {
  constexpr std::string_view symbols = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  std::string id(prefix);
  for (int i = 0; i < 24; ++i) id += symbols[random() % symbols.size()];
  return id;
}

std::vector<TokenId> ids_of(const std::vector<ScoredToken>& tokens) {
  std::vector<TokenId> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &ScoredToken::id);
  return ids;
}

}  // namespace pestle::server
