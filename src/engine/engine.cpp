#include "engine/engine.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace pestle::engine {

Engine::Engine(device::Device& device, const compiler::Plan& plan, std::int64_t context, std::int64_t pages,
               const Observer& observer)
    : context_(context),
      executor_(device, plan, pages, observer),
      scheduler_(executor_.capacity()),
      sampler_(executor_.result_columns()) {
  events_.reserve(executor_.capacity().outputs);
}

std::int64_t Engine::room_after(std::span<const TokenId> prompt) const {
  if (prompt.empty()) fail("the prompt has no tokens, and the model names no token to begin with");
  const std::int64_t limit = std::min(context_, scheduler_.max_length());
  if (std::ssize(prompt) > limit) {
    const std::string holder =
        limit == context_
            ? fmt::format("the context holds {}", limit)
            : fmt::format("memory holds the keys and values of only {}; try --kv f16, or a smaller --context",
                          limit);
    throw Error(fmt::format("the prompt has {} tokens, but {}", prompt.size(), holder),
                Error::Kind::context_overflow);
  }
  for (const TokenId token : prompt) {
    if (token >= 0 && token < executor_.result_columns()) continue;
    fail("token id {} is outside the model's vocabulary of {}", token, executor_.result_columns());
  }
  return limit - std::ssize(prompt);
}

void Engine::submit(Request request) {
  request.sampling.validate();
  const std::int64_t room = room_after(request.prompt) + 1;
  if (request.max_tokens < 0 || request.max_tokens > room) {
    reject_argument("{} new tokens were asked for, but there is room for {}", request.max_tokens, room);
  }
  const std::int64_t length = std::ssize(request.prompt);
  Sequence& sequence =
      scheduler_.add(request.prompt, request.max_tokens == 0 ? 0 : length - 1, length + request.max_tokens);
  if (request.recompute) sequence.cached = 0;
  requests_.emplace(&sequence, std::move(request));
}

void Engine::end(Sequence* sequence) {
  requests_.erase(sequence);
  scheduler_.finish(*sequence);
}

void Engine::cancel(std::size_t id) {
  const auto found = std::ranges::find(requests_, id, [](const auto& entry) { return entry.second.id; });
  if (found != requests_.end()) end(found->first);
}

void Engine::cancel_all() {
  while (!idle()) end(requests_.begin()->first);
}

std::int64_t Engine::logits_needed() const {
  int most = 0;
  for (const Output& output : scheduler_.outputs()) {
    const Request& request = requests_.at(output.sequence);
    const int needed = request.sampling.logits_needed();
    if (needed == 0 || request.all_logits || request.max_tokens == 0) return 0;
    most = std::max(most, needed);
  }
  return most;
}

std::span<const Event> Engine::step() {
  events_.clear();
  if (idle()) return events_;
  const Batch& batch = scheduler_.next_batch();
  std::span<const float> logits = executor_.run(batch, logits_needed());
  for (const Output& output : scheduler_.outputs()) {
    events_.push_back(advance(output, logits.first(executor_.result_columns())));
    logits = logits.subspan(executor_.result_columns());
    if (events_.back().ending) end(output.sequence);
  }
  return events_;
}

Event Engine::advance(const Output& output, std::span<const float> logits) {
  Sequence& sequence = *output.sequence;
  const Request& request = requests_.at(&sequence);
  Event event{request.id, logits};
  if (request.max_tokens == 0) {
    if (output.position + 1 == std::ssize(sequence.tokens)) event.ending = Ending::length;
    return event;
  }
  event.token = sampler_.sample(logits, sequence.tokens, request.sampling);
  if (!event.token) {
    event.ending = Ending::invalid_logits;
    return event;
  }
  sequence.tokens.push_back(*event.token);
  if (request.recompute) sequence.cached = 0;
  if (std::ranges::find(request.end_ids, *event.token) != request.end_ids.end()) {
    event.ending = Ending::end_token;
  } else if (std::ssize(sequence.tokens) == std::ssize(request.prompt) + request.max_tokens) {
    event.ending = Ending::length;
  }
  return event;
}

}  // namespace pestle::engine
