// Requests in, events out.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/beam_search.hpp"
#include "engine/disk/disk_cache.hpp"
#include "engine/executor.hpp"
#include "engine/followers.hpp"
#include "engine/mask_pacer.hpp"
#include "engine/sampler.hpp"
#include "engine/scheduler.hpp"
#include "engine/source_encoder.hpp"
#include "engine/speculation/speculator.hpp"
#include "text/token_filter.hpp"

namespace pestle::engine {

struct Request {
  /// The caller's name for it, unique among running requests.
  std::size_t id = 0;
  std::vector<TokenId> prompt;
  /// 0 samples nothing, and implies `prompt_logits`.
  std::int64_t max_tokens = 0;
  Sampling sampling;
  std::vector<TokenId> end_ids;
  /// Compute the whole sequence again for each token.
  bool recompute = false;
  /// Otherwise an event's logits may be left out, or those that the sampling cannot choose be minus infinity.
  bool all_logits = false;
  /// Report the logits after every token of the prompt, in events with no token.
  bool prompt_logits = false;
  std::shared_ptr<text::TokenFilter> filter;
  Sharing sharing;
  /// The positions in the prompt where a message begins or ends, in order. Later prompts tend to part there.
  std::vector<std::int64_t> marks;
  /// False for a benchmark, which times steps of one token each.
  bool may_guess = true;
  /// What an encoder-decoder reads. `prompt` is then what its decoder starts from.
  std::shared_ptr<const Source> source;
  /// With more than one, the events all come at the end and have no logits. `sampling.choice` says which of
  /// the best replies they give. The request must share its pages, and have no filter.
  BeamRules beams;
  PictureRuns pictures;
};

enum class Ending : std::uint8_t { end_token, length, invalid_logits, filter_failed };

/// A request may have several in one step.
struct Event {
  std::size_t request = 0;
  std::int64_t position = 0;  ///< Of the token that the logits follow.
  std::span<const float> logits;
  std::optional<TokenId> token;
  /// Set on a request's last event.
  std::optional<Ending> ending;
  std::exception_ptr error;        ///< What the filter threw.
  std::int64_t reused_tokens = 0;  ///< Of the prompt, from the prefix cache.
  std::int64_t guesses = 0;  ///< How many were checked; counted in the request's first event of the step.
  bool was_guessed = false;
};

struct Totals {
  std::int64_t steps = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t reused_tokens = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
};

/// Not for use by several threads at once, `room_after` and `validate` aside.
class Engine {
 public:
  Engine(device::Device& device, const compiler::Plan& plan, std::int64_t context, std::int64_t pages,
         const Observer& observer = {}, std::int64_t mixed_tokens = 64);

  /// Before any request, if the plan is rank 0's part of a split model.
  void lead(std::unique_ptr<Followers> followers);
  Followers* followers() { return followers_.get(); }

  /// Before any request, and not with followers. `identity` must differ for plans whose bits can.
  void keep_on_disk(std::unique_ptr<DiskCache> cache, const compiler::Plan& plan,
                    const std::string& identity);
  /// Null without that.
  DiskCache* disk_cache() const { return disk_cache_.get(); }

  /// Before any request, for an encoder-decoder.
  void encode_sources_with(const compiler::Plan& plan, const Observer& observer);

  /// For the requests that follow.
  void speculate_with(std::unique_ptr<Drafter> drafter, Speculator::Clock now);

  /// How many tokens can follow a prompt. Throws if the prompt itself cannot run.
  std::int64_t room_after(std::span<const TokenId> prompt, int beams = 1) const;
  /// Throws if `submit` would. `max_tokens` may be one more than the room after the prompt, since the last
  /// token is never computed.
  void validate(const Request& request) const;

  void submit(Request request);
  /// Does nothing if the request has ended.
  void cancel(std::size_t id);
  void cancel_all();
  bool idle() const { return requests_.empty(); }
  /// The most requests that run at once. Callers should hold further ones back.
  std::int64_t width() const { return scheduler_.width(); }
  std::int64_t running() const { return std::ssize(requests_); }

  /// Runs one batch, with no heap allocation but a filter's, a beam search's and a disk cache's. The events
  /// are valid until the next step. There may be none, if every request is waiting for a mask or for the
  /// disk.
  std::span<const Event> step();

  /// For an idle engine: frees the memory that a burst of requests took, but not the prefix cache.
  void free_spare_memory();
  /// Empties the prefix cache in memory.
  void forget_idle_pages();

  const Executor& executor() const { return executor_; }
  PagePool& pages() { return scheduler_.pool(); }
  std::int64_t preemptions() const { return scheduler_.preemptions(); }
  const Totals& totals() const { return totals_; }

 private:
  /// A step that has been planned, and that the followers may be working on. Rank 0's part of it comes last.
  struct Flight {
    explicit Flight(const Capacity& capacity);

    std::vector<FrameCopy> copies;
    Batch batch;
    std::vector<Output> outputs;  ///< Those of a request that has ended have no sequence.
    std::int64_t best = 0;
  };

  struct Search {
    BeamSearch state;
    std::vector<Sequence*> sequences;  ///< One for each of its beams.
    std::int64_t reused_tokens = 0;
    bool has_failed = false;
  };

  void validate_tokens(std::span<const TokenId> tokens) const;
  void validate_source(const Source* source) const;
  /// Keeps the disk cache's thread away from the pages and the device.
  std::unique_lock<std::mutex> lock_pages();
  /// Calls `work` in the followers' turn, and tells them if it fails.
  void with_followers(FunctionRef<void()> work);
  int pipeline_depth() const;
  void prepare_masks();
  bool depart(int depth);
  Flight& take_flight();
  void land();
  void land_abandoned();
  std::int64_t logits_needed() const;
  bool is_drawn(Sequence* sequence) const;
  void plan_draws(std::span<const Output> outputs);
  void sample_side_by_side(std::span<const Output> outputs, std::span<const float> logits);
  void advance(Sequence& sequence, Range positions, std::int64_t first_row, std::span<const float> rows,
               std::span<const TokenId> drawn);
  std::optional<TokenId> choose_token(std::span<const float> logits, const Request& request,
                                      std::span<const TokenId> history);
  /// The event may have its token already. With no logits, that is the device's.
  void sample(Event& event, const Request& request, std::span<const TokenId> history);
  /// `length` counts the token.
  static std::optional<Ending> ending_after(TokenId token, std::int64_t length, const Request& request);
  void advance_beam(Sequence& sequence, std::span<const float> logits);
  void fork_beams(Search& search);
  void end_search(Search& search, const Request& request);
  void count(const Event& event, const Request& request);
  void end(Sequence* sequence);

  std::int64_t context_;
  Executor executor_;
  std::optional<SourceEncoder> encoder_;
  Scheduler scheduler_;
  std::vector<Sampler> samplers_;  ///< One for each of the host's threads.
  std::unique_ptr<Followers> followers_;
  std::vector<Flight> flights_;  ///< A ring.
  std::size_t first_flight_ = 0;
  int flying_ = 0;
  std::optional<Speculator> speculator_;
  std::unordered_map<Sequence*, Request> requests_;
  std::unordered_map<std::size_t, Search> searches_;  ///< By their requests' ids.
  std::vector<device::Draw> draws_;
  std::vector<TokenId> drawn_;
  std::vector<std::int64_t> early_rows_;
  std::vector<std::optional<TokenId>> early_tokens_;  ///< For each row of the step.
  std::vector<Event> events_;
  Totals totals_;
  MaskPacer masks_;
  double step_seconds_ = 0;                ///< Of the last one, without its masks.
  std::unique_ptr<DiskCache> disk_cache_;  ///< It goes first, and reads the pages as it does.
};

}  // namespace pestle::engine
