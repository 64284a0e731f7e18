#include "requests/decoder_batch.hpp"

#include <algorithm>

#include "loading/loaded_tower.hpp"

namespace pestle {

DecoderBatch::DecoderBatch(LoadedModel& model)
    : model_(model), engine_(*model.engine), turn_(model.turns), max_running_(engine_.width()) {}

DecoderBatch::DecoderBatch(LoadedModel& model, std::int64_t max_running)
    : model_(model),
      engine_(*model.engine),
      turn_(model.turns, std::defer_lock),
      is_service_(true),
      max_running_(max_running),
      stats_{.pages = engine_.executor().capacity().pages} {}

DecoderBatch::~DecoderBatch() {
  if (turn_) engine_.cancel_all();
  if (is_service_ && engine_.disk_cache() != nullptr) engine_.disk_cache()->flush();
}

/// The oldest of the waiting tasks with the fewest parts running; null if none may start one.
DecoderTask* DecoderBatch::next_to_start(std::span<DecoderTask* const> tasks) const {
  if (running_.size() >= max_running_) return nullptr;
  // In a service one task leaves a quarter of the places, or others would have to wait for its replies' ends.
  std::size_t fewest = max_running_ - (is_service_ ? max_running_ / 4 : 0);
  DecoderTask* next = nullptr;
  for (DecoderTask* task : tasks) {
    if (task->unfinished_ <= task->running_ || task->running_ >= fewest || !task->is_ready()) continue;
    next = task;
    fewest = task->running_;
    if (fewest == 0) break;
  }
  return next;
}

/// Running replies get as much time as the pieces of this work do, so a picture slows them and never stops
/// them.
void DecoderBatch::advance_unready(std::span<DecoderTask* const> tasks) {
  if (running_.size() >= max_running_) return;
  if (!running_.empty() && since_readying_.seconds() < readying_seconds_) return;
  const auto oldest = std::ranges::find_if(tasks, [](const DecoderTask* task) { return !task->is_ready(); });
  if (oldest == tasks.end()) return;
  const Stopwatch stopwatch;
  try {
    (*oldest)->get_ready();
  } catch (const std::exception&) {
    (*oldest)->abandon(std::current_exception());
  }
  readying_seconds_ = stopwatch.seconds();
  since_readying_ = {};
}

void DecoderBatch::start_next(DecoderTask& task) {
  std::optional<engine::Request> sequence = task.start(task.started_);
  const std::size_t index = task.started_++;
  if (!sequence) {
    --task.unfinished_;
    return;
  }
  sequence->id = next_id_++;
  running_.emplace(sequence->id, Part{&task, index});
  ++task.running_;
  engine_.submit(*std::move(sequence));
}

void DecoderBatch::fill(std::span<DecoderTask* const> tasks) {
  if (!turn_ && !tasks.empty()) {
    turn_.lock();
    engine_.pages().keep_idle(model_.prefix_cache_pages);
  }
  remove_abandoned();
  advance_unready(tasks);
  while (DecoderTask* const task = next_to_start(tasks)) {
    try {
      start_next(*task);
    } catch (const std::exception&) {
      task->abandon(std::current_exception());
      remove_abandoned();
    }
  }
  count();
}

void DecoderBatch::step() {
  if (running_.empty()) return;
  for (const engine::Event& event : engine_.step()) {
    const auto part = running_.find(event.request);
    if (part == running_.end() || part->second.task->ended()) continue;
    DecoderTask& task = *part->second.task;
    try {
      const bool has_ended = task.accept(part->second.index, event);
      if (event.token) ++stats_.generated_tokens;
      if (!has_ended) continue;
      remove(part);
      --task.unfinished_;
    } catch (const std::exception&) {
      task.abandon(std::current_exception());
    }
  }
}

void DecoderBatch::settle(bool is_idle) {
  remove_abandoned();
  count();
  if (!is_service_ || !is_idle || !turn_) return;
  engine_.pages().keep_idle(0);
  engine_.free_spare_memory();
  turn_.unlock();
}

DecoderBatch::Parts::iterator DecoderBatch::remove(Parts::iterator part) {
  engine_.cancel(part->first);
  --part->second.task->running_;
  return running_.erase(part);
}

void DecoderBatch::remove_abandoned() {
  for (auto part = running_.begin(); part != running_.end();)
    part = part->second.task->ended() ? remove(part) : std::next(part);
}

void DecoderBatch::count() {
  if (!turn_) return;
  if (model_.tower) stats_.encoded_pictures = model_.tower->encoded_pictures;
  stats_.running = engine_.running();
  stats_.used_pages = engine_.pages().held();
  stats_.cached_pages = engine_.pages().idle();
  stats_.preemptions = engine_.preemptions();
  stats_.steps = engine_.totals().steps;
  stats_.prompt_tokens = engine_.totals().prompt_tokens;
  stats_.cached_tokens = engine_.totals().reused_tokens;
  stats_.drafted_tokens = engine_.totals().drafted_tokens;
  stats_.accepted_tokens = engine_.totals().accepted_tokens;
}

}  // namespace pestle
