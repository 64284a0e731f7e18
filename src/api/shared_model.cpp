#include "api/shared_model.hpp"

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <limits>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "loading/devices.hpp"
#include "requests/encoding.hpp"

namespace pestle {
namespace {

/// Callers block, so their own number bounds the queue.
constexpr ServiceOptions never_busy{.max_queued = std::numeric_limits<int>::max()};

std::string_view purpose_of(ModelKind kind) {
  if (kind == ModelKind::decoder) return "generate text";
  if (kind == ModelKind::transcriber) return "transcribe speech";
  if (kind == ModelKind::classifier || kind == ModelKind::token_classifier) return "classify texts";
  return kind == ModelKind::embedder ? "embed texts" : "rerank documents";
}

ModelKind checked_kind_of(std::string_view model, const LoadOptions& options) {
  check_options(options);
  return kind_of(model, options.observer);
}

bool is_last(const Update& update) { return update.finish_reason.has_value(); }
bool is_last(const TranscriptUpdate& update) { return update.is_last; }

/// Carries updates from the service's thread to the caller's.
template <class Update>
class Inbox {
 public:
  explicit Inbox(std::size_t replies) : unfinished_(replies) {}

  void put(Update update) {
    const std::scoped_lock lock(mutex_);
    if (is_last(update)) --unfinished_;
    if (update.error) unfinished_ = 0;
    updates_.push_back(std::move(update));
    arrived_.notify_one();
  }

  /// Waits for the next. There is none once the request has ended.
  std::optional<Update> take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !updates_.empty() || unfinished_ == 0; });
    if (updates_.empty()) return std::nullopt;
    Update update = std::move(updates_.front());
    updates_.pop_front();
    return update;
  }

  /// The service reads what the caller has lent it, such as a flag, until the request has ended.
  void cancel_and_wait(Service& service, Service::Ticket ticket) {
    service.cancel(ticket);
    while (take()) {
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Update> updates_;
  std::size_t unfinished_;
};

}  // namespace

struct SharedModel::ProcessService {
  explicit ProcessService(Model& model) : service(model, never_busy) {}

  pid_t process = ::getpid();
  Service service;
};

SharedModel::SharedModel(std::string_view model, const LoadOptions& options)
    : name_(model), kind_(checked_kind_of(model, options)), loading_process_(::getpid()) {
  if (!is_encoder(kind_)) {
    decoder_ = std::make_unique<Model>(Model::load(model, options));
  } else {
    encoder_ = std::make_unique<Encoder>(Encoder::load(model, options));
  }
}

SharedModel::~SharedModel() {
  ProcessService* const last = service_;
  if (last != nullptr && last->process == ::getpid()) delete last;
  if (loading_process_ == ::getpid()) return;
  // The fork may have caught another thread halfway through a step, so the child leaves the model as it is.
  std::ignore = decoder_.release();
  std::ignore = encoder_.release();
}

void SharedModel::require(ModelKind kind) const {
  if (!can_serve(kind_, kind))
    reject_argument("{} cannot {}; it can {}", name_, purpose_of(kind), purpose_of(kind_));
}

Model& SharedModel::decoder() {
  require(ModelKind::decoder);
  return *decoder_;
}

Encoder& SharedModel::encoder(ModelKind kind) {
  require(kind);
  return *encoder_;
}

Service& SharedModel::service() {
  ProcessService* current = service_;
  if (current != nullptr && current->process == ::getpid()) return current->service;
  // A parent's service has no thread here to be joined, and is abandoned.
  auto started = std::make_unique<ProcessService>(*decoder_);
  if (service_.compare_exchange_strong(current, started.get())) current = started.release();
  return current->service;
}

std::vector<Update> SharedModel::generate(const Request& request, const ReplyHooks& hooks) {
  require(ModelKind::decoder);
  if (request.prompts.empty()) return {};
  Service& running = service();
  std::vector<Update> replies(request.prompts.size() * request.choices,
                              {.finish_reason = FinishReason::cancelled});
  const auto inbox = std::make_shared<Inbox<Update>>(replies.size());
  const Service::Ticket ticket =
      running.submit(request, [inbox](Update update) { inbox->put(std::move(update)); });
  const Observer caller{.cancel = request.options.cancel};
  bool stopped = false;
  try {
    if (hooks.on_start) hooks.on_start();
    while (const std::optional<Update> update = inbox->take()) {
      if (update->error) throw Error(*update->error);
      // The service may have run ahead of a slow hook.
      if (stopped || caller.cancelled()) continue;
      replies[update->reply].append(*update);
      stopped = hooks.on_update && !hooks.on_update(*update);
      if (stopped) running.cancel(ticket);
    }
  } catch (...) {
    inbox->cancel_and_wait(running, ticket);
    throw;
  }
  return replies;
}

Transcript SharedModel::transcribe(const Recording& recording, const TranscribeOptions& options,
                                   const TranscriptCallback& on_part) {
  require(ModelKind::transcriber);
  Service& running = service();
  const auto inbox = std::make_shared<Inbox<TranscriptUpdate>>(1);
  const Service::Ticket ticket =
      running.submit(recording, options, [inbox](TranscriptUpdate update) { inbox->put(std::move(update)); });
  Transcript whole;
  try {
    while (std::optional<TranscriptUpdate> update = inbox->take()) {
      if (update->error) throw Error(*update->error);
      on_part(update->part);
      whole.append(std::move(update->part));
    }
  } catch (...) {
    inbox->cancel_and_wait(running, ticket);
    throw;
  }
  return whole;
}

}  // namespace pestle
