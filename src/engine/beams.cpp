// How the engine runs a beam search. Each beam is a sequence. One that has its logits waits for the others,
// and then goes on, forks or ends.
#include <algorithm>
#include <utility>
#include <vector>

#include "engine/distribution.hpp"
#include "engine/engine.hpp"

namespace pestle::engine {

void Engine::advance_beam(Sequence& sequence, std::span<const float> logits) {
  const Request& request = requests_.at(&sequence);
  Search& search = searches_.at(request.id);
  sequence.is_awaited = false;
  const std::optional<TokenId> best = find_largest(logits);
  search.has_failed |= !best;
  const std::size_t beam = std::ranges::find(search.sequences, &sequence) - search.sequences.begin();
  const bool is_last = search.state.offer(
      beam,
      best ? samplers_.front().log_probabilities(logits, logits[*best], sequence.tokens, request.sampling)
           : std::span<const float>());
  if (!is_last) return;
  if (search.state.beams().front().reply.empty()) search.reused_tokens = sequence.reused_tokens();
  search.state.advance();
  if (search.has_failed || search.state.beams().empty()) return end_search(search, request);
  fork_beams(search);
}

void Engine::fork_beams(Search& search) {
  const std::vector<BeamSearch::Beam>& beams = search.state.beams();
  const std::vector<Sequence*> parents = std::exchange(search.sequences, {});
  const auto goes_on = [&](Sequence* parent) { return std::ranges::count(search.sequences, parent) > 0; };
  for (const BeamSearch::Beam& beam : beams) {
    Sequence* sequence = parents[beam.parent];
    if (goes_on(sequence)) {
      Request twin = requests_.at(sequence);
      sequence = &scheduler_.fork(*sequence, beam.reply.back());
      requests_.emplace(sequence, std::move(twin));
    }
    search.sequences.push_back(sequence);
  }
  for (std::size_t beam = 0; beam < beams.size(); ++beam) {
    if (search.sequences[beam] == parents[beams[beam].parent])
      search.sequences[beam]->tokens.push_back(beams[beam].reply.back());
  }
  for (Sequence* parent : parents) {
    if (!goes_on(parent)) end(parent);
  }
}

/// Only now is any of the reply known.
void Engine::end_search(Search& search, const Request& request) {
  const std::vector<BeamSearch::Beam>& finished = search.state.finished();
  Event event{.request = request.id,
              .position = std::ssize(request.prompt) - 1,
              .reused_tokens = search.reused_tokens};
  count(event, request);
  if (search.has_failed || finished.empty()) {
    event.ending = Ending::invalid_logits;
    events_.push_back(event);
  } else {
    // Several replies to one prompt are its best ones, in order.
    for (const TokenId token :
         finished[std::min<std::size_t>(request.sampling.choice, finished.size() - 1)].reply) {
      event.token = token;
      event.ending = ending_after(token, event.position + 2, request);
      events_.push_back(event);
      ++event.position;
    }
  }
  for (Sequence* sequence : search.sequences) end(sequence);
  searches_.erase(event.request);
}

}  // namespace pestle::engine
