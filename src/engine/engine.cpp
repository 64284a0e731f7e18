#include "engine/engine.hpp"

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "engine/disk/disk_pages.hpp"

namespace pestle::engine {

Engine::Engine(device::Device& device, const compiler::Plan& plan, std::int64_t context, std::int64_t pages,
               const Observer& observer, std::int64_t mixed_tokens)
    : context_(context),
      executor_(device, plan, pages, observer),
      scheduler_(executor_.capacity(), mixed_tokens) {
  for (int thread = 0; thread < device.traits().threads; ++thread)
    samplers_.emplace_back(executor_.result_columns());
  early_rows_.reserve(executor_.capacity().outputs);
  early_tokens_.reserve(executor_.capacity().outputs);
  draws_.reserve(executor_.capacity().outputs);
  drawn_.reserve(executor_.capacity().outputs);
  events_.reserve(executor_.capacity().outputs);
  flights_.emplace_back(executor_.capacity());
}

Engine::Flight::Flight(const Capacity& capacity) : batch(capacity) {
  copies.reserve(capacity.outputs * capacity.shape.groups());
  outputs.reserve(capacity.outputs);
}

void Engine::lead(std::unique_ptr<Followers> followers) {
  followers_ = std::move(followers);
  while (std::ssize(flights_) < followers_->depth()) flights_.emplace_back(executor_.capacity());
}

void Engine::keep_on_disk(std::unique_ptr<DiskCache> cache, const compiler::Plan& plan,
                          const std::string& identity) {
  disk_cache_ = std::move(cache);
  keep_pages_on_disk(scheduler_, executor_, plan, *disk_cache_, identity);
}

std::unique_lock<std::mutex> Engine::lock_pages() {
  return disk_cache_ ? disk_cache_->lock_engine() : std::unique_lock<std::mutex>();
}

void Engine::encode_sources_with(const compiler::Plan& plan, const Observer& observer) {
  encoder_.emplace(executor_, plan, observer);
}

void Engine::speculate_with(std::unique_ptr<Drafter> drafter, Speculator::Clock now) {
  speculator_.emplace(std::move(drafter), executor_.capacity(), executor_.result_columns(), std::move(now));
}

std::int64_t Engine::room_after(std::span<const TokenId> prompt, int beams) const {
  if (prompt.empty()) fail("the prompt has no tokens, and the model names no token to begin with");
  const std::int64_t limit = std::min(context_, scheduler_.max_length(beams));
  if (std::ssize(prompt) > limit) {
    const std::string holder =
        limit == context_
            ? fmt::format("the context holds {}", limit)
            : fmt::format("memory holds the keys and values of only {}; try --kv f16, or more --kv-memory",
                          limit);
    throw Error(fmt::format("the prompt has {} tokens, but {}", prompt.size(), holder),
                Error::Kind::context_overflow);
  }
  validate_tokens(prompt);
  return limit - std::ssize(prompt);
}

void Engine::validate_source(const Source* source) const {
  if (source == nullptr && !encoder_) return;
  if (source == nullptr) fail("this model is an encoder-decoder, which writes only in answer to an input");
  if (source->length() == 0) fail("the prompt has no tokens");
  if (const std::int64_t most = executor_.capacity().source_context; source->length() > most) {
    throw Error(fmt::format("the prompt has {} tokens, but the context holds {}", source->length(), most),
                Error::Kind::context_overflow);
  }
  validate_tokens(source->tokens);
}

void Engine::validate_tokens(std::span<const TokenId> tokens) const {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < executor_.result_columns()) continue;
    fail("token id {} is outside the model's vocabulary of {}", token, executor_.result_columns());
  }
}

void Engine::validate(const Request& request) const {
  request.sampling.validate();
  validate_source(request.source.get());
  const std::int64_t room = room_after(request.prompt, request.beams.width) + 1;
  if (request.max_tokens < 0 || request.max_tokens > room) {
    reject_argument("{} new tokens were asked for, but there is room for {}", request.max_tokens, room);
  }
  for (const PictureRun& run : request.pictures.each) {
    if (!run.is_seen_whole) continue;
    if (request.prompt_logits) reject_argument("this model cannot score a prompt that has pictures");
    if (run.tokens.size() <= scheduler_.max_piece()) continue;
    reject_argument("a picture's {} tokens must go in one step, which holds {}; raise {}", run.tokens.size(),
                    scheduler_.max_piece(),
                    run.tokens.size() > executor_.capacity().tokens ? "--batch-tokens" : "--kv-memory");
  }
  for (const auto& [token, bias] : request.sampling.biases) {
    if (token >= 0 && token < executor_.result_columns()) continue;
    reject_argument("logit_bias names token {}, which is outside the model's vocabulary of {}", token,
                    executor_.result_columns());
  }
}

void Engine::submit(Request request) {
  validate(request);
  const std::unique_lock lock = lock_pages();
  const std::int64_t length = std::ssize(request.prompt);
  const std::int64_t final_length = length + request.max_tokens;
  request.prompt_logits |= request.max_tokens == 0;
  request.sampling.prompt_tokens = length;
  request.sampling.final_length = final_length;
  if (request.sampling.penalizes())
    request.sampling.tally = {request.prompt, std::min(final_length, executor_.result_columns())};
  request.sharing.is_on &= !request.recompute;
  if (request.source) {
    request.sampling.source = request.source->tokens;
    request.sharing = {request.sharing.is_on, request.source->salt(request.sharing.salt)};
  }
  Sequence& sequence =
      scheduler_.add(request.prompt, request.prompt_logits ? 0 : length - 1, final_length, request.sharing,
                     request.marks, request.source, std::move(request.pictures));
  if (request.beams.width > 1) {
    searches_.emplace(request.id, Search{{request.beams, request.max_tokens, request.end_ids}, {&sequence}});
    request.all_logits = true;
    request.may_guess = false;
  }
  const Request& kept = requests_.emplace(&sequence, std::move(request)).first->second;
  sequence.may_guess = speculator_ && kept.may_guess && !kept.recompute && !kept.prompt_logits;
  if (sequence.may_guess) speculator_->begin(sequence, kept.sampling, final_length, kept.filter.get());
}

void Engine::end(Sequence* sequence) {
  if (speculator_) speculator_->end(*sequence);
  for (int i = 0; i < flying_; ++i) {
    for (Output& output : flights_[(first_flight_ + i) % flights_.size()].outputs) {
      if (output.sequence == sequence) output.sequence = nullptr;
    }
  }
  requests_.erase(sequence);
  scheduler_.finish(*sequence);
}

void Engine::cancel(std::size_t id) {
  const auto found = std::ranges::find(requests_, id, [](const auto& entry) { return entry.second.id; });
  if (found == requests_.end()) return;
  const std::unique_lock lock = lock_pages();
  if (const auto search = searches_.extract(id)) {
    for (Sequence* beam : search.mapped().sequences) end(beam);
  } else {
    end(found->first);
  }
  if (flying_ > 0) with_followers([&] { land_abandoned(); });
}

void Engine::cancel_all() {
  while (!idle()) cancel(requests_.begin()->second.id);
}

void Engine::free_spare_memory() {
  // Enough that requests which come one at a time never wait for the system to give it again.
  constexpr std::int64_t kept_bytes = 16 << 20;
  if (executor_.frame_bytes() == 0) return;
  const std::unique_lock lock = lock_pages();
  const std::span<const FrameId> spare =
      pages().newly_spare_frames(ceil_div(kept_bytes, executor_.frame_bytes()));
  if (spare.empty()) return;
  executor_.discard_frames(spare);
  executor_.discard_rows();
}

void Engine::forget_idle_pages() {
  const std::unique_lock lock = lock_pages();
  pages().forget_idle();
}

std::int64_t Engine::logits_needed() const {
  int most = 0;
  for (const Output& output : scheduler_.outputs()) {
    const Request& request = requests_.at(output.sequence);
    const int needed = request.sampling.logits_needed();
    if (needed == 0 || request.all_logits || request.prompt_logits || request.filter) return 0;
    most = std::max(most, needed);
  }
  return most;
}

/// It depends on the request alone, so that a token does not depend on its neighbours in the batch.
bool Engine::is_drawn(Sequence* sequence) const {
  if (!executor_.can_draw() || sequence == nullptr) return false;
  const Request& request = requests_.at(sequence);
  return !request.sampling.adjusts_logits() && !request.all_logits && !request.prompt_logits &&
         !request.filter;
}

void Engine::plan_draws(std::span<const Output> outputs) {
  draws_.clear();
  for (std::int64_t row = 0; row < std::ssize(outputs); ++row) {
    if (const auto [sequence, position] = outputs[row]; is_drawn(sequence))
      draws_.push_back(requests_.at(sequence).sampling.draw(row, position + 1));
  }
  drawn_.resize(draws_.size());
}

void Engine::with_followers(FunctionRef<void()> work) {
  if (!followers_) return work();
  const std::scoped_lock turn(*followers_);
  try {
    work();
  } catch (const std::exception& error) {
    followers_->give_up(message_of(error));
    throw;
  }
}

std::span<const Event> Engine::step() {
  events_.clear();
  if (idle()) return events_;
  const std::unique_lock lock = lock_pages();
  prepare_masks();
  const Stopwatch stopwatch;
  with_followers([&] {
    const int depth = pipeline_depth();
    while (flying_ < depth && depart(depth)) {
    }
    if (flying_ > 0) {
      land();
    } else {
      scheduler_.wait_for_store();
    }
    land_abandoned();
  });
  step_seconds_ = stopwatch.seconds();
  if (disk_cache_) disk_cache_->copy_backlog();
  return events_;
}

/// Guesses are paid for by the time that they save a step, which must therefore be alone. So a pipeline makes
/// them only for a lone reply, which could not fill it anyway.
int Engine::pipeline_depth() const {
  const bool is_lone_reply =
      flying_ == 0 && requests_.size() == 1 && requests_.begin()->first->pending() == 1;
  return followers_ && !is_lone_reply ? followers_->depth() : 1;
}

void Engine::prepare_masks() {
  masks_.begin_step(step_seconds_);
  bool is_any_paused = false;
  do {
    is_any_paused = false;
    for (const auto& [sequence, request] : requests_) {
      sequence->is_paused = request.filter && !masks_.take_turn(*request.filter);
      is_any_paused |= sequence->is_paused;
    }
  } while (is_any_paused && masks_.next_round());
}

/// Returns false if nothing can be done until a flight has landed. Every rank runs the steps in order, so the
/// next can count on this one's keys and values.
bool Engine::depart(int depth) {
  scheduler_.plan(depth);
  const std::span<const FrameCopy> copies = scheduler_.copies();
  if (scheduler_.planned().empty() && copies.empty() && scheduler_.encodings().empty()) return false;
  ++totals_.steps;
  Flight& flight = flights_[(first_flight_ + flying_++) % flights_.size()];
  if (followers_ && !copies.empty()) followers_->copy_frames(copies);
  flight.copies.assign(copies.begin(), copies.end());
  if (depth == 1 && (speculator_ || encoder_)) {
    executor_.copy_frames(flight.copies);
    flight.copies.clear();
    if (!scheduler_.encodings().empty()) encoder_->encode(scheduler_.encodings(), pages());
    if (speculator_) speculator_->extend(scheduler_);
  }
  flight.batch = scheduler_.take_batch();
  flight.outputs.assign(scheduler_.outputs().begin(), scheduler_.outputs().end());
  flight.best = logits_needed();
  for (const auto& [sequence, position] : flight.outputs) sequence->is_awaited = sequence->pending() == 0;
  if (followers_) followers_->run(flight.batch, flight.best, false);
  return true;
}

Engine::Flight& Engine::take_flight() {
  Flight& flight = flights_[first_flight_];
  first_flight_ = (first_flight_ + 1) % flights_.size();
  --flying_;
  executor_.copy_frames(flight.copies);
  return flight;
}

void Engine::land() {
  const Flight& flight = take_flight();
  plan_draws(flight.outputs);
  std::span<const float> logits = executor_.run(flight.batch, flight.best, draws_, drawn_);
  sample_side_by_side(flight.outputs, logits);
  std::span<const TokenId> drawn = drawn_;
  for (std::span<const Output> outputs = flight.outputs; !outputs.empty();) {
    const Output first = outputs.front();
    const std::int64_t rows =
        std::ranges::find_if(outputs, [&](const Output& each) { return each.sequence != first.sequence; }) -
        outputs.begin();
    const std::int64_t tokens = is_drawn(first.sequence) ? rows : 0;
    if (first.sequence != nullptr) {
      advance(*first.sequence, {first.position, first.position + rows},
              outputs.data() - flight.outputs.data(), logits.first(rows * executor_.result_columns()),
              drawn.first(tokens));
    }
    drawn = drawn.subspan(tokens);
    logits = logits.subspan(rows * executor_.result_columns());
    outputs = outputs.subspan(rows);
  }
  if (speculator_) speculator_->end_step(std::ssize(flight.batch.token_ids));
}

/// Takes each reply's first row, since a later one counts only after a right guess. A filter has its own
/// turn.
void Engine::sample_side_by_side(std::span<const Output> outputs, std::span<const float> logits) {
  early_rows_.clear();
  early_tokens_.assign(outputs.size(), std::nullopt);
  for (std::int64_t row = 0; row < std::ssize(outputs); ++row) {
    const auto [sequence, position] = outputs[row];
    if (sequence == nullptr || (row > 0 && outputs[row - 1].sequence == sequence) || is_drawn(sequence))
      continue;
    const Request& request = requests_.at(sequence);
    if (!request.filter && request.beams.width == 1 && request.max_tokens > 0 &&
        position + 1 >= std::ssize(request.prompt))
      early_rows_.push_back(row);
  }
  if (early_rows_.size() < 2 || samplers_.size() < 2) return;
  executor_.device().share_tasks(std::ssize(early_rows_), [&](std::int64_t task, int thread) {
    const std::int64_t row = early_rows_[task];
    const auto [sequence, position] = outputs[row];
    early_tokens_[row] =
        samplers_[thread].sample(executor_.row(logits, row), std::span(sequence->tokens).first(position + 1),
                                 requests_.at(sequence).sampling);
  });
}

/// Once no request is left no step will come, and the followers must not be left waiting for one.
void Engine::land_abandoned() {
  while (idle() && flying_ > 0) {
    const Flight& flight = take_flight();
    executor_.compute(flight.batch, flight.best);
  }
}

/// Every token is sampled just as if there were no guesses. A right guess only means that the next row of
/// logits is there already.
void Engine::advance(Sequence& sequence, Range positions, std::int64_t first_row, std::span<const float> rows,
                     std::span<const TokenId> drawn) {
  Request& request = requests_.at(&sequence);
  if (request.beams.width > 1) return advance_beam(sequence, rows);
  const std::int64_t first_position = positions.begin;
  for (std::int64_t position = first_position; position < positions.end; ++position) {
    Event& event = events_.emplace_back(
        Event{.request = request.id, .position = position, .reused_tokens = sequence.reused_tokens()});
    if (const std::int64_t row = position - first_position; drawn.empty()) {
      event.logits = executor_.row(rows, row);
      event.token = early_tokens_[first_row + row];
    } else if (drawn[row] >= 0) {
      event.token = drawn[row];
    }
    const std::int64_t next = position + 1;
    if (next < std::ssize(request.prompt)) continue;
    const std::span<const TokenId> history = std::span(sequence.tokens).first(next);
    if (request.sampling.penalizes()) request.sampling.tally.catch_up(history);
    sample(event, request, history);
    if (position == first_position) event.guesses = sequence.guesses;
    event.was_guessed = next < sequence.length() && event.token == sequence.tokens[next];
    count(event, request);
    if (event.was_guessed && !event.ending && (!request.filter || masks_.finish(*request.filter))) continue;
    sequence.tokens.resize(next);
    if (event.token) sequence.tokens.push_back(*event.token);
    sequence.guesses = 0;
    sequence.first_output = next;
    sequence.cached = request.recompute ? 0 : next;
    sequence.is_awaited = false;
    break;
  }
  if (speculator_)
    speculator_->learn(sequence, {first_row, first_row + events_.back().position + 1 - first_position});
  if (events_.back().ending) end(&sequence);
}

void Engine::count(const Event& event, const Request& request) {
  totals_.drafted_tokens += event.guesses;
  if (event.was_guessed) ++totals_.accepted_tokens;
  if (event.position + 1 != std::ssize(request.prompt)) return;
  totals_.prompt_tokens += request.source ? request.source->length() : std::ssize(request.prompt);
  totals_.reused_tokens += event.reused_tokens;
}

std::optional<TokenId> Engine::choose_token(std::span<const float> logits, const Request& request,
                                            std::span<const TokenId> history) {
  if (!request.filter || request.filter->is_at_fork()) {
    const std::optional<TokenId> wanted = samplers_.front().sample(logits, history, request.sampling);
    if (!wanted || !request.filter || request.filter->steer(*wanted)) return wanted;
  }
  return samplers_.front().sample(logits, history, request.sampling, request.filter->allowed());
}

std::optional<Ending> Engine::ending_after(TokenId token, std::int64_t length, const Request& request) {
  const Sampling& sampling = request.sampling;
  const bool is_last = length == sampling.final_length;
  // An end that the model's rules force is still a cut.
  const bool is_forced = is_last && sampling.rules != nullptr && !sampling.rules->forced_last.empty();
  if (!is_forced && std::ranges::count(request.end_ids, token) > 0) return Ending::end_token;
  return is_last ? std::optional(Ending::length) : std::nullopt;
}

void Engine::sample(Event& event, const Request& request, std::span<const TokenId> history) {
  if (request.max_tokens == 0) {
    event.ending = Ending::length;
    return;
  }
  try {
    if (!event.logits.empty() && !event.token) event.token = choose_token(event.logits, request, history);
    event.ending =
        event.token ? ending_after(*event.token, std::ssize(history) + 1, request) : Ending::invalid_logits;
    if (!event.ending && request.filter) request.filter->accept(*event.token);
  } catch (const std::exception&) {
    // One request's fault must not end the others'.
    event.ending = Ending::filter_failed;
    event.error = std::current_exception();
  }
}

}  // namespace pestle::engine
