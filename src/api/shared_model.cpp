#include "api/shared_model.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "loading/devices.hpp"

namespace pestle {
namespace {

/// Setting a flag wakes nobody.
constexpr std::chrono::milliseconds cancel_check_interval{10};
/// Callers block, so their own number bounds the queue.
constexpr ServiceOptions never_busy{.max_queued = std::numeric_limits<int>::max()};

std::string_view purpose_of(ModelKind kind) {
  if (kind == ModelKind::decoder) return "generate text";
  return kind == ModelKind::embedder ? "embed texts" : "rerank documents";
}

ModelKind checked_kind_of(std::string_view model, const LoadOptions& options) {
  check_options(options);
  return kind_of(model, options.observer);
}

/// Carries updates from the service's thread to the caller's.
class Inbox {
 public:
  void put(Update update) {
    const std::scoped_lock lock(mutex_);
    updates_.push_back(std::move(update));
    arrived_.notify_one();
  }

  std::vector<Update> take_within(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, patience, [&] { return !updates_.empty(); });
    return std::exchange(updates_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Update> updates_;
};

}  // namespace

struct SharedModel::ProcessService {
  explicit ProcessService(Model& model) : service(model, never_busy) {}

  pid_t process = ::getpid();
  Service service;
};

SharedModel::SharedModel(std::string_view model, const LoadOptions& options)
    : name_(model), kind_(checked_kind_of(model, options)), loading_process_(::getpid()) {
  if (kind_ == ModelKind::decoder) {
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
  if (kind != kind_) reject_argument("{} cannot {}; it can {}", name_, purpose_of(kind), purpose_of(kind_));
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
  // Throws if the model was in use at the fork, which the service's own thread could tell nobody.
  if (loading_process_ != ::getpid()) decoder().generate_batch({});
  // A parent's service has no thread here to be joined, and is abandoned.
  auto started = std::make_unique<ProcessService>(decoder());
  if (service_.compare_exchange_strong(current, started.get())) current = started.release();
  return current->service;
}

std::vector<Update> SharedModel::generate(Request request, const ReplyHooks& hooks) {
  require(ModelKind::decoder);
  if (request.prompts.empty()) return {};
  Service& running = service();
  const auto inbox = std::make_shared<Inbox>();
  std::vector<Update> replies(request.prompts.size() * request.choices,
                              {.finish_reason = FinishReason::cancelled});
  // The service must not read it, since a hook's exception ends this call before the request.
  const Observer caller{.cancel = std::exchange(request.options.cancel, nullptr)};
  const Service::Ticket ticket =
      running.submit(request, [inbox](Update update) { inbox->put(std::move(update)); });

  bool stopped = false;
  const auto stop_if = [&](bool wanted) {
    if (wanted && !std::exchange(stopped, true)) running.cancel(ticket);
  };
  try {
    if (hooks.on_start) hooks.on_start();
    for (std::size_t unfinished = replies.size(); unfinished > 0;) {
      stop_if(caller.cancelled());
      for (const Update& update : inbox->take_within(cancel_check_interval)) {
        if (update.error) throw Error(*update.error);
        if (update.finish_reason) --unfinished;
        stop_if(caller.cancelled());
        // The service may have run ahead of a slow hook.
        if (stopped) continue;
        replies[update.reply].append(update);
        stop_if(hooks.on_update && !hooks.on_update(update));
      }
    }
  } catch (...) {
    stop_if(true);
    throw;
  }
  return replies;
}

}  // namespace pestle
