#include "requests/service_batch.hpp"

#include <algorithm>
#include <memory>

#include "base/memory_caps.hpp"

namespace pestle {
namespace {

Error as_error(const std::exception& thrown) {
  const auto* error = dynamic_cast<const Error*>(&thrown);
  return error != nullptr ? *error : Error(message_of(thrown));
}

}  // namespace

ServiceBatch::ServiceBatch(Model::State& model, int max_running)
    : model_(model), max_running_(std::min<std::int64_t>(max_running, model.engine->width())) {
  stats_.pages = model.engine->executor().capacity().pages;
}

void ServiceBatch::add(Submission submission) {
  const std::size_t jobs = submission.jobs->size();
  requests_.emplace(next_id_, Entry{std::move(submission), next_id_});
  next_id_ += jobs;
  stats_.queued += static_cast<std::int64_t>(jobs);
  if (turn_) return;
  turn_.emplace(model_);
  model_.engine->pages().keep_idle(model_.prefix_cache_pages);
}

void ServiceBatch::cancel(Service::Ticket ticket) {
  for (auto& [id, entry] : requests_) {
    if (!entry.ended() && entry.submission.ticket == ticket) cancel(entry);
  }
}

void ServiceBatch::cancel_flagged() {
  for (auto& [id, entry] : requests_) {
    if (!entry.ended() && entry.submission.jobs->is_cancelled()) cancel(entry);
  }
}

void ServiceBatch::cancel(Entry& entry) {
  ++stats_.cancelled_requests;
  abandon(entry, std::nullopt);
}

void ServiceBatch::cancel_all() {
  for (auto& [id, entry] : requests_) abandon(entry, std::nullopt);
}

/// Ends the replies that have not ended: each as cancelled, or all with one error.
void ServiceBatch::abandon(Entry& entry, const std::optional<Error>& error) {
  if (entry.ended()) return;
  for (auto& [index, reply] : entry.running) {
    model_.engine->cancel(entry.first_id + index);
    reply.end(FinishReason::cancelled);
    if (!error) updates_.emplace_back(&entry, *reply.take());
  }
  entry.running.clear();
  for (; entry.unstarted() > 0; ++entry.started, --stats_.queued) {
    const Update last{.reply = static_cast<int>(entry.started), .finish_reason = FinishReason::cancelled};
    if (!error) updates_.emplace_back(&entry, last);
  }
  if (error) updates_.emplace_back(&entry, Update{.error = error});
  count();
}

void ServiceBatch::collect(Entry& entry, std::size_t index) {
  std::optional<Update> update = entry.running.at(index).take();
  if (!update) return;
  stats_.generated_tokens += std::ssize(update->tokens);
  if (update->finish_reason) {
    model_.engine->cancel(entry.first_id + index);
    entry.running.erase(index);
  }
  updates_.emplace_back(&entry, *std::move(update));
}

void ServiceBatch::start_next(Entry& entry) {
  Job job = entry.submission.jobs->make(entry.started);
  job.work.id += entry.first_id;
  if (!job.reply.ended()) model_.engine->submit(std::move(job.work));
  entry.running.emplace(entry.started, std::move(job.reply));
  --stats_.queued;
  collect(entry, entry.started++);
}

/// The oldest of the waiting requests with the fewest replies running; null if none may start one.
ServiceBatch::Entry* ServiceBatch::next_to_start() {
  // One request leaves a quarter of the places, or others would have to wait for its replies' ends.
  std::int64_t fewest = max_running_ - max_running_ / 4;
  Entry* next = nullptr;
  for (auto entry = requests_.begin(); entry != requests_.end() && fewest > 0; ++entry) {
    if (entry->second.unstarted() == 0 || std::ssize(entry->second.running) >= fewest) continue;
    next = &entry->second;
    fewest = std::ssize(next->running);
  }
  return next;
}

void ServiceBatch::start_replies() {
  while (turn_ && stats_.queued > 0 && model_.engine->running() < max_running_) {
    Entry* const entry = next_to_start();
    if (entry == nullptr) break;
    try {
      start_next(*entry);
    } catch (const std::exception& error) {
      abandon(*entry, as_error(error));
    }
  }
  if (turn_) count();
}

void ServiceBatch::run_engine() {
  const std::span<const engine::Event> events = model_.engine->step();
  for (const engine::Event& event : events) {
    Entry& entry = std::prev(requests_.upper_bound(event.request))->second;
    if (entry.ended()) continue;
    const std::size_t index = event.request - entry.first_id;
    try {
      entry.running.at(index).accept(event);
      // One update for all that a step adds to a reply.
      if (&event == &events.back() || std::next(&event)->request != event.request) collect(entry, index);
    } catch (const std::exception& error) {
      abandon(entry, as_error(error));
    }
  }
}

void ServiceBatch::step() {
  if (idle()) return;
  try {
    run_engine();
  } catch (const std::exception& error) {
    for (auto& [id, entry] : requests_) abandon(entry, as_error(error));
  }
  count();
}

void ServiceBatch::count() {
  engine::Engine& engine = *model_.engine;
  stats_.running = engine.running();
  stats_.used_pages = engine.pages().held();
  stats_.cached_pages = engine.pages().idle();
  stats_.preemptions = engine.preemptions();
  stats_.steps = engine.totals().steps;
  stats_.prompt_tokens = engine.totals().prompt_tokens;
  stats_.cached_tokens = engine.totals().reused_tokens;
  stats_.drafted_tokens = engine.totals().drafted_tokens;
  stats_.accepted_tokens = engine.totals().accepted_tokens;
}

void ServiceBatch::release_if_done() {
  if (!turn_ || !std::ranges::all_of(requests_, [](const auto& request) { return request.second.ended(); }))
    return;
  model_.engine->pages().keep_idle(0);
  model_.engine->free_spare_memory();
  turn_.reset();
}

void ServiceBatch::deliver() {
  // First, so that whoever hears of the last reply's end and then forks finds the model free.
  release_if_done();
  // By index, since cancelling adds updates.
  for (std::size_t next = 0; next < updates_.size(); ++next) {  // NOLINT(modernize-loop-convert)
    Submission& submission = updates_[next].first->submission;
    Update update = std::move(updates_[next].second);
    if (!update.error) update.seed = submission.jobs->seed(update.reply);
    try {
      if (submission.listener) submission.listener(std::move(update));
    } catch (...) {
      submission.listener = nullptr;
      cancel(submission.ticket);
    }
  }
  updates_.clear();
  std::erase_if(requests_, [](const auto& request) { return request.second.ended(); });
  release_if_done();
}

}  // namespace pestle
