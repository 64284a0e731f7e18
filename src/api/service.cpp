// A request loop with a thread of its own, and a bound on its queue.
#include "pestle/service.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <thread>

#include "api/states.hpp"
#include "base/error.hpp"
#include "requests/generation.hpp"
#include "requests/speech/transcription.hpp"

namespace pestle {
namespace {

/// A reply with no stated length may stop when memory is full, but one that was promised a length may not.
void require_memory(const ModelInfo& model, const Request& request) {
  for (const std::vector<TokenId>& prompt : request.prompts) {
    const std::int64_t length = std::ssize(prompt) + request.options.max_tokens.value_or(0);
    if (std::min<std::int64_t>(length, model.context) <= model.usable_context) continue;
    throw Error(fmt::format("the prompt's {} tokens and {} new ones can never fit: memory holds the keys and "
                            "values of only {}; ask for fewer, or raise --kv-memory",
                            prompt.size(), *request.options.max_tokens, model.usable_context),
                Error::Kind::context_overflow);
  }
}

using MakeTask = FunctionRef<std::shared_ptr<DecoderTask>(const LoadedModel&)>;

std::shared_ptr<DecoderTask> checked_task(const LoadedModel& model, MakeTask make_task) {
  try {
    return make_task(model);
  } catch (const Error& error) {
    // Nothing has run yet, so the fault is the request's.
    if (error.kind() == Error::Kind::failed) throw Error(error.what(), Error::Kind::invalid_argument);
    throw;
  }
}

}  // namespace

void Update::append(Update next) {
  reply = next.reply;
  std::ranges::move(next.prompt_tokens, std::back_inserter(prompt_tokens));
  std::ranges::move(next.tokens, std::back_inserter(tokens));
  text += next.text;
  reasoning += next.reasoning;
  for (ToolCallPiece& piece : next.tool_calls) {
    if (!tool_calls.empty() && tool_calls.back().call == piece.call) {
      tool_calls.back().arguments += piece.arguments;
    } else {
      tool_calls.push_back(std::move(piece));
    }
  }
  cached_tokens = std::max(cached_tokens, next.cached_tokens);
  if (next.finish_reason) finish_reason = next.finish_reason;
  if (next.error) error = std::move(next.error);
  seed = next.seed;
  reasoning_tokens += next.reasoning_tokens;
  if (!next.stop.empty()) stop = std::move(next.stop);
}

class Service::Worker {
 public:
  Worker(LoadedModel& model, const ServiceOptions& options)
      : model_(model),
        max_running_(std::min<std::int64_t>(options.max_running, model.engine->width())),
        max_queued_(options.max_queued),
        loop_(model, max_running_),
        thread_([this](const std::stop_token& stop) { loop_.serve(stop); }) {}

  Ticket submit(MakeTask make_task) {
    // Before the work of compiling it, and again after.
    require_place();
    const auto task = checked_task(model_, make_task);
    const std::scoped_lock lock(admission_);
    require_place();
    return loop_.submit(task);
  }

  DecoderLoop& loop() { return loop_; }

 private:
  void require_place() const {
    if (loop_.status().parts < max_running_ + max_queued_) return;
    throw Error(fmt::format("the queue is full: {} replies may run and {} may wait; try again later",
                            max_running_, max_queued_),
                Error::Kind::busy);
  }

  const LoadedModel& model_;
  std::int64_t max_running_;
  std::int64_t max_queued_;
  std::mutex admission_;
  DecoderLoop loop_;
  std::jthread thread_;
};

Service::Service(Model& model, const ServiceOptions& options) {
  if (options.max_running < 1 || options.max_queued < 0)
    reject_argument("a service needs room for 1 or more running replies, and 0 or more queued ones");
  worker_ = std::make_unique<Worker>(*model.state_->loaded, options);
}

Service::~Service() = default;

Service::Ticket Service::submit(const Request& request, Listener listener) {
  return worker_->submit([&](const LoadedModel& model) -> std::shared_ptr<DecoderTask> {
    if (request.prompts.empty()) reject_argument("a request needs at least one prompt");
    auto task = std::make_shared<Generation>(model, request, std::move(listener));
    require_memory(model.info, request);
    return task;
  });
}

Service::Ticket Service::submit(const Recording& recording, const TranscribeOptions& options,
                                std::function<void(TranscriptUpdate)> listener) {
  return worker_->submit([&](const LoadedModel& model) -> std::shared_ptr<DecoderTask> {
    return std::make_shared<Transcription>(model, recording, options, std::move(listener));
  });
}

void Service::cancel(Ticket ticket) { worker_->loop().cancel(ticket); }

ServiceStats Service::stats() const {
  const DecoderLoop::Status status = worker_->loop().status();
  ServiceStats stats = status.batch;
  stats.queued = status.parts - stats.running;
  stats.cancelled_requests = status.cancelled;
  return stats;
}

}  // namespace pestle
