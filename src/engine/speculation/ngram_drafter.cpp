// The latest tokens are searched one by one. Earlier ones are reached through an index, so that a guess takes
// no longer as a sequence grows.
#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/speculation/drafter.hpp"

namespace pestle::engine {
namespace {

/// How long a match must be for each level of confidence.
constexpr std::array<std::int64_t, confidence_levels> match_lengths{1, 2, 3, 4, 6, 9, 14, 24};
constexpr std::int64_t near_tokens = 4096;

/// Chains the positions that end in the same few tokens, or in others with the same hash.
class RunIndex {
 public:
  explicit RunIndex(std::int64_t positions)
      : buckets_(std::bit_ceil(static_cast<std::size_t>(std::min(positions, max_buckets)))) {
    latest_.reserve(buckets_);
    earlier_.reserve(positions);
  }

  /// Visits positions before `end` that may close the same run as `tokens` does, the latest first. The tokens
  /// before `end` must never change. Allocates nothing.
  void for_candidates(std::span<const TokenId> tokens, std::int64_t end, const auto& visit) {
    latest_.resize(buckets_, none);
    while (std::ssize(earlier_) < end) {
      const auto position = static_cast<std::int32_t>(earlier_.size());
      earlier_.push_back(std::exchange(latest_[bucket(tokens.first(position + 1))], position));
    }
    std::int32_t position = latest_[bucket(tokens)];
    for (int tried = 0; tried < max_candidates && position != none; ++tried, position = earlier_[position])
      visit(position);
  }

 private:
  static constexpr std::size_t run_tokens = 4;
  static constexpr std::int64_t max_buckets = 1 << 16;
  static constexpr int max_candidates = 128;
  static constexpr std::int32_t none = -1;

  std::size_t bucket(std::span<const TokenId> tokens) const {
    std::uint64_t hash = 0;
    for (const TokenId token : tokens.last(std::min(tokens.size(), run_tokens)))
      hash = (hash + token) * 0x9e3779b97f4a7c15U;
    return (hash >> 32) & (buckets_ - 1);
  }

  std::size_t buckets_;
  std::vector<std::int32_t> latest_;   ///< For each bucket.
  std::vector<std::int32_t> earlier_;  ///< For each position.
};

class NgramDrafter final : public Drafter {
 public:
  Acceptance usual_acceptance() const override { return {{0.15, 0.4, 0.5, 0.7, 0.8, 0.87, 0.95, 0.98}, 0.5}; }

  void begin(const Sequence& sequence, std::int64_t final_length) override {
    if (final_length > near_tokens) indexes_.try_emplace(&sequence, final_length - near_tokens);
  }

  void end(const Sequence& sequence) override { indexes_.erase(&sequence); }

  bool guess(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) guess_one(draft);
    return true;
  }

 private:
  void guess_one(Draft& draft) {
    const std::span<const TokenId> tokens = draft.sequence->tokens;
    const auto latest = tokens.last(std::min(std::ssize(tokens), match_lengths.back()));
    std::int64_t longest = 0;
    // Candidates come from the end, so that of equally long matches the latest wins.
    const auto consider = [&](std::int64_t position) {
      const auto before = tokens.first(position + 1);
      const std::int64_t length =
          std::mismatch(before.rbegin(), before.rend(), latest.rbegin(), latest.rend()).first -
          before.rbegin();
      if (length <= longest || !draft.allows(tokens[position + 1])) return;
      longest = length;
      draft.token = tokens[position + 1];
    };
    const std::int64_t first_near = std::max<std::int64_t>(0, draft.sequence->settled() - near_tokens);
    for (std::int64_t position = std::ssize(tokens) - 2; position >= first_near; --position) {
      if (tokens[position] != latest.back()) continue;
      consider(position);
      if (longest == std::ssize(latest)) break;
    }
    if (first_near > 0 && longest < std::ssize(latest))
      indexes_.at(draft.sequence).for_candidates(tokens, first_near, consider);
    draft.confidence =
        static_cast<int>(std::ranges::upper_bound(match_lengths, longest) - match_lengths.begin()) - 1;
  }

  std::unordered_map<const Sequence*, RunIndex> indexes_;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter() { return std::make_unique<NgramDrafter>(); }

}  // namespace pestle::engine
