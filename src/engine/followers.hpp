#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "engine/batch.hpp"

namespace pestle::engine {

/// The other ranks of a split model, whose executors do whatever rank 0's does, in the same order.
class Followers {
 public:
  virtual ~Followers() = default;

  /// How many batches they can work on at once, with rank 0. It never grows.
  virtual int depth() const = 0;

  /// Neither of these waits for them.
  virtual void copy_frames(std::span<const FrameCopy> copies) = 0;
  virtual void run(const Batch& batch, std::int64_t best, bool is_draft) = 0;

  /// Around each step, since they may serve other models too.
  virtual void lock() = 0;
  virtual void unlock() = 0;

  /// Rank 0 has failed in the middle of a step, and so they would wait for ever.
  virtual void give_up(std::string_view cause) = 0;
};

}  // namespace pestle::engine
