// A bound on the bytes that all requests hold together.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace pestle::server {

class MemoryBudget {
 public:
  /// A share of up to `small_bytes` is never refused, so that large requests cannot shut small ones out.
  MemoryBudget(std::uint64_t limit, std::uint64_t small_bytes) : limit_(limit), small_bytes_(small_bytes) {}
  std::uint64_t limit() const { return limit_; }
  std::uint64_t used() const { return used_; }

  /// One request's part, for one thread at a time.
  class Share {
   public:
    explicit Share(MemoryBudget& budget) : budget_(&budget) {}
    Share(Share&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Share() { budget_->used_ -= bytes_; }

    MemoryBudget& budget() const { return *budget_; }

    /// False, with nothing changed, if the budget has no room.
    bool grow_to(std::uint64_t bytes) {
      if (bytes <= std::max(bytes_, budget_->small_bytes_)) {
        overdraw_to(bytes);
        return true;
      }
      std::uint64_t used = budget_->used_;
      do {
        if (used + (bytes - bytes_) > budget_->limit_) return false;
      } while (!budget_->used_.compare_exchange_weak(used, used + (bytes - bytes_)));
      bytes_ = bytes;
      return true;
    }

    /// The same, whether or not there is room.
    void overdraw_to(std::uint64_t bytes) {
      if (bytes > bytes_) budget_->used_ += bytes - std::exchange(bytes_, bytes);
    }

   private:
    MemoryBudget* budget_;
    std::uint64_t bytes_ = 0;
  };

 private:
  std::uint64_t limit_;
  std::uint64_t small_bytes_;
  std::atomic<std::uint64_t> used_ = 0;
};

}  // namespace pestle::server
