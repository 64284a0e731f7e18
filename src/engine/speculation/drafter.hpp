// Sources of guesses at a sequence's next token. A wrong guess costs time, and never changes a reply.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/disk/disk_cache.hpp"
#include "engine/executor.hpp"
#include "engine/followers.hpp"
#include "engine/sampler.hpp"
#include "engine/sequence.hpp"

namespace pestle::engine {

inline constexpr int confidence_levels = 8;

/// How often a guess is right, given that those before it were.
struct Acceptance {
  std::array<double, confidence_levels> by_confidence;
  double overall;
};

struct Draft {
  bool allows(TokenId next) const {
    const auto word = static_cast<std::size_t>(next) / 64;
    return allowed.empty() || (word < allowed.size() && (allowed[word] >> next % 64 & 1) != 0);
  }

  const Sequence* sequence = nullptr;
  const Sampling* sampling = nullptr;
  /// The grammar's mask, if there is one and it is known. It may be shorter than a draft model's vocabulary.
  std::span<const std::uint64_t> allowed;
  /// How many of the sequence's latest tokens a copy of the model has yet to read: more than one after
  /// guesses that came from elsewhere. The copy sets it to 0.
  std::int64_t unread = 1;
  /// The answer: a guess at what follows all the sequence's tokens, and how sure it is, from 0 up.
  std::optional<TokenId> token;
  int confidence = 0;
};

/// Moves the drafts that have a guess to the front, and returns the others.
inline std::span<Draft> without_guesses(std::span<Draft> drafts) {
  return std::ranges::partition(drafts, [](const Draft& draft) { return draft.token.has_value(); });
}

/// Guesses as the reply itself would choose from these logits. The confidence is the lead over the runner-up.
void sample_guess(Sampler& sampler, std::span<const float> logits, Draft& draft);
/// For such guesses, when the logits are not the model's own.
inline constexpr Acceptance other_models_acceptance{{0.35, 0.38, 0.42, 0.5, 0.62, 0.75, 0.88, 0.96}, 0.65};

class Drafter {
 public:
  virtual ~Drafter() = default;

  /// What to expect until the text at hand shows otherwise.
  virtual Acceptance usual_acceptance() const = 0;
  /// A round's time as a share of a step's, if that is known before any has run.
  virtual double usual_cost() const { return 0; }
  /// How many tokens it would have to read before it could guess.
  virtual std::int64_t backlog(const Sequence& /*sequence*/) const { return 0; }

  virtual void begin(const Sequence& /*sequence*/, std::int64_t /*final_length*/) {}
  virtual void end(const Sequence& /*sequence*/) {}
  /// The sequence's latest tokens were chosen from those rows of the logits of the step that has just run.
  virtual void settle(const Sequence& /*sequence*/, Range /*rows*/) {}
  /// Allocates nothing. Returns false if it also had to read a backlog, so that its time is not typical.
  virtual bool guess(std::span<Draft> drafts) = 0;
};

/// Guesses what followed the last time that the sequence's latest tokens occurred in it.
std::unique_ptr<Drafter> make_ngram_drafter();

/// Follows a long match in the sequence where there is one, and otherwise asks `other`.
std::unique_ptr<Drafter> behind_ngrams(std::unique_ptr<Drafter> other);

/// Runs a cheaper plan of the same model on the keys and values of `target`, which writes over what it adds.
/// So it needs no pages of its own, and never has to read a prompt.
std::unique_ptr<Drafter> make_self_drafter(const Executor& target, const PagePool& pages,
                                           const compiler::Plan& plan, double usual_cost,
                                           const Observer& observer, Followers* followers = nullptr);

/// Runs another model with the same tokens. With a `disk` cache, it keeps its own pages there under
/// `identity`.
std::unique_ptr<Drafter> make_model_drafter(device::Device& device, const compiler::Plan& plan,
                                            std::int64_t context, std::int64_t pages, double usual_cost,
                                            const Observer& observer, DiskCache* disk = nullptr,
                                            const std::string& identity = {});

}  // namespace pestle::engine
