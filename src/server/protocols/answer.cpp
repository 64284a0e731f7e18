#include "server/protocols/answer.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

/// An answer with more takes over a millisecond to write.
constexpr std::size_t small_answer_tokens = 2048;
constexpr std::size_t small_answer_bytes = 65536;

/// Hears one request's updates on the service's thread, and writes them there until the answer proves large.
class Answer : public std::enable_shared_from_this<Answer> {
 public:
  Answer(Order order, const MakeWriter& make_writer, const Lease& served, const Call& call)
      : served_(served),
        order_(std::move(order)),
        exchange_(call.exchange),
        writer_(make_writer({order_, *served, *exchange_})),
        answer_thread_(call.answer_thread),
        unfinished_(order_.request.prompts.size() * order_.request.choices),
        cached_tokens_(order_.request.prompts.size()) {
    order_.request.options.cancel = &is_dropped_;
    // The service runs a BOS token in place of an empty prompt.
    for (const std::vector<TokenId>& ids : request().prompts)
      usage_.prompt += std::max<std::int64_t>(std::ssize(ids), 1);
  }

  const Request& request() const { return order_.request; }

  /// The thread that submitted and the service's both call it, as either may be first.
  void begin() {
    if (!order_.stream) return;
    std::call_once(begun_, [this] {
      exchange_->begin_events();
      writer_->begin();
    });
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
      writer_->add(std::move(update), usage_);
      if (unfinished_ > 0) return;
      writer_->end(usage_);
      if (order_.stream) exchange_->end_events();
    } catch (const std::exception& error) {
      fail(Refusal(500, message_of(error)));
      throw;  // which cancels the request
    }
  }

  void count(const Update& update) {
    usage_.seconds = clock_.seconds();
    if (usage_.completion == 0) usage_.prompt_seconds = usage_.seconds;
    usage_.completion += std::ssize(update.tokens);
    usage_.reasoning += update.reasoning_tokens;
    if (update.finish_reason) --unfinished_;
    // A prompt's other choices may find it in the cache only because its first put it there.
    if (update.reply % request().choices != 0) return;
    int& cached = cached_tokens_[update.reply / request().choices];
    const int more = std::max(update.cached_tokens - cached, 0);
    cached += more;
    usage_.cached += more;
  }

  void fail(const Refusal& refusal) {
    unfinished_ = 0;
    writer_->fail({refusal.status, without_folder(refusal.what(), served_->info.folder), refusal.code});
  }

  const Lease served_;
  Order order_;
  const std::shared_ptr<Exchange> exchange_;
  const std::unique_ptr<AnswerWriter> writer_;
  AnswerThread& answer_thread_;
  const Stopwatch clock_;
  std::once_flag begun_;
  std::atomic<bool> is_dropped_ = false;
  std::atomic<bool> has_failed_ = false;
  std::size_t gathered_tokens_ = 0;  ///< With their alternatives. For the service's thread only.
  std::size_t unfinished_;
  std::vector<int> cached_tokens_;  ///< Of each prompt.
  Usage usage_;
};

}  // namespace

void answer(Order order, const MakeWriter& make_writer, const Lease& served, const Call& call) {
  const auto pending = std::make_shared<Answer>(std::move(order), make_writer, served, call);
  // First, since the service may take many steps before this thread runs again.
  call.exchange->on_abandoned([weak = std::weak_ptr(pending)] {
    if (const auto abandoned = weak.lock()) abandoned->drop();
  });
  served->service->submit(pending->request(), [pending](Update update) { pending->hear(std::move(update)); });
  pending->begin();
}

std::string unique_id(std::string_view prefix) {
  constexpr std::string_view symbols = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  // A stored response's id is all that it takes to read it.
  std::array<unsigned char, id_symbols> random{};
  if (::getentropy(random.data(), random.size()) != 0) throw Error("the system gives no random numbers");
  std::string id(prefix);
  for (const unsigned char byte : random) id += symbols[byte % symbols.size()];
  return id;
}

std::vector<TokenId> ids_of(const std::vector<ScoredToken>& tokens) {
  std::vector<TokenId> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &ScoredToken::id);
  return ids;
}

}  // namespace pestle::server
