#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "pestle/common.hpp"

namespace pestle::text {

/// What a filter can say cheaply of a token that has yet to come.
struct Lookahead {
  std::span<const std::uint64_t> allowed;  ///< Empty if it is not known.
  /// Set if there is only one way to go on: the longest token that does.
  std::optional<TokenId> forced;
};

/// Follows one reply, and says which tokens may come next.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;

  /// Token t is allowed if bit t % 64 of word t / 64 is set, end tokens included; the words cover the model's
  /// vocabulary. No words at all allow every token. Valid until the next call of either method.
  virtual std::span<const std::uint64_t> allowed() = 0;
  /// `token` was allowed.
  virtual void accept(TokenId token) = 0;

  /// Whether `allowed` would answer at once. If not, a caller with others to serve can `prepare` it first.
  virtual bool is_ready() const { return true; }
  /// Does a fraction of a millisecond of the work. Filters that share theirs do that much between them, until
  /// `round` changes. It leaves its errors for `allowed` to throw.
  virtual void prepare(std::uint64_t /*round*/) {}

  /// For the token after these guesses, each of which was allowed. It changes no mask, and is valid until the
  /// next call of any method.
  virtual Lookahead look_ahead(std::span<const TokenId> /*guesses*/) { return {}; }

  /// Whether the reply can still go two ways, between which the model must choose with nothing masked. The
  /// caller then gives `steer` the token that the model wants, before any call of `allowed`.
  virtual bool is_at_fork() const { return false; }
  /// Returns whether `wanted` is allowed. If not, the fork is settled, and `allowed` says what is.
  virtual bool steer(TokenId /*wanted*/) { return false; }
};

}  // namespace pestle::text
