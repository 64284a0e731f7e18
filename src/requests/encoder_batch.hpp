// What an encoder does in a turn of the request loop: it runs some inputs of some tasks together.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "requests/encoding.hpp"
#include "requests/request_loop.hpp"

namespace pestle {

struct EncoderStats {
  std::int64_t requests = 0;  ///< Unanswered now. The others count from the start.
  std::int64_t batches = 0;
  std::int64_t inputs = 0;
  std::int64_t truncated_inputs = 0;
  std::int64_t tokens = 0;
  std::int64_t cancelled_requests = 0;
};

/// An input that fails takes only its own task with it.
class EncoderBatch {
 public:
  using Member = Encoding;
  using Stats = EncoderStats;  ///< But for the requests, which are the loop's to count.

  /// A turn reads about `max_cost` tokens. By default it reads all that there are.
  explicit EncoderBatch(LoadedEncoder& encoder,
                        std::int64_t max_cost = std::numeric_limits<std::int64_t>::max())
      : encoder_(encoder), max_cost_(max_cost) {}

  void fill(std::span<Encoding* const> tasks);
  /// It stops within a step once all of its tasks are cancelled.
  void step();
  void settle(bool /*is_idle*/) { members_.clear(); }
  const Stats& stats() const { return stats_; }

 private:
  LoadedEncoder& encoder_;
  std::int64_t max_cost_;
  std::vector<Encoding*> members_;
  bool is_turn_of_oldest_ = false;
  Stats stats_;
};

using EncoderLoop = RequestLoop<EncoderBatch>;

}  // namespace pestle
