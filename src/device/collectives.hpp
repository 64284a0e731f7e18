// How the ranks of a split model exchange values.
#pragma once

#include <cstdint>

#include "ir/ops/exchange.hpp"

namespace pestle::device {

/// Addresses are in one device's memory, and the work takes its place in that device's queue. All ranks must
/// make the same calls in the same order. Counts are of each rank's own values.
///
/// A sum adds the ranks' values in the order of the ranks, so its bits depend on nothing else.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual void all_reduce(const float* own, float* sum, std::int64_t count) = 0;
  /// `own` may be this rank's place in `all`.
  virtual void all_gather(const float* own, float* all, std::int64_t count) = 0;
  /// `own` has `count` values for each rank, which gets the sum of those.
  virtual void reduce_scatter(const float* own, float* sum, std::int64_t count) = 0;
  virtual void broadcast(float* values, std::int64_t count, int root) = 0;
  /// It may wait for the peer's `receive`.
  virtual void send(const float* values, std::int64_t count, int peer) = 0;
  virtual void receive(float* values, std::int64_t count, int peer) = 0;

  void exchange(ir::Exchange::Kind kind, int peer, const float* x, float* out, std::int64_t count) {
    switch (kind) {
      case ir::Exchange::Kind::sum: return all_reduce(x, out, count);
      case ir::Exchange::Kind::send: return send(x, count, peer);
      case ir::Exchange::Kind::receive: return receive(out, count, peer);
    }
  }
};

}  // namespace pestle::device
