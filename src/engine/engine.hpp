// Requests in, events out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/executor.hpp"
#include "engine/sampler.hpp"
#include "engine/scheduler.hpp"

namespace pestle::engine {

struct Request {
  /// The caller's name for it, unique among running requests.
  std::size_t id = 0;
  std::vector<TokenId> prompt;
  /// 0 samples nothing, and reports the logits after every token of the prompt instead.
  std::int64_t max_tokens = 0;
  Sampling sampling;
  std::vector<TokenId> end_ids;
  /// Compute the whole sequence again for each token.
  bool recompute = false;
  /// Otherwise an event's logits that the sampling cannot choose may be minus infinity.
  bool all_logits = false;
};

enum class Ending : std::uint8_t { end_token, length, invalid_logits };

struct Event {
  std::size_t request = 0;
  std::span<const float> logits;
  std::optional<TokenId> token;
  /// Set on a request's last event.
  std::optional<Ending> ending;
};

/// Not for use by several threads at once.
class Engine {
 public:
  Engine(device::Device& device, const compiler::Plan& plan, std::int64_t context, std::int64_t pages,
         const Observer& observer = {});

  /// How many tokens can follow a prompt. Throws if the prompt itself cannot run.
  std::int64_t room_after(std::span<const TokenId> prompt) const;

  /// `max_tokens` may be one more than the room after the prompt, since the last token is never computed.
  void submit(Request request);
  /// Does nothing if the request has ended.
  void cancel(std::size_t id);
  void cancel_all();
  bool idle() const { return requests_.empty(); }

  /// Runs one batch, with no heap allocation. The events are valid until the next step.
  std::span<const Event> step();

  /// How many finished sequences keep their pages, for later prompts that start with the same tokens.
  void keep_finished(std::size_t count) { scheduler_.keep_finished(count); }

 private:
  std::int64_t logits_needed() const;
  Event advance(const Output& output, std::span<const float> logits);
  void end(Sequence* sequence);

  std::int64_t context_;
  Executor executor_;
  Scheduler scheduler_;
  Sampler sampler_;
  std::unordered_map<Sequence*, Request> requests_;
  std::vector<Event> events_;
};

}  // namespace pestle::engine
