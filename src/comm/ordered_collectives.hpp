// A library's own sum chooses its order by the message's size, and so a token's bits would depend on its
// batch. These are made of the library's sends and receives instead.
#pragma once

#include <span>
#include <vector>

#include "device/collectives.hpp"

namespace pestle::comm {

/// Values to send to a peer, room for those that it sends, or both.
struct Swap {
  int peer = 0;
  const float* from = nullptr;
  float* to = nullptr;
};

class OrderedCollectives : public device::Collectives {
 public:
  void all_reduce(const float* own, float* sum, std::int64_t count) override;
  void all_gather(const float* own, float* all, std::int64_t count) override;
  void reduce_scatter(const float* own, float* sum, std::int64_t count) override;
  void broadcast(float* values, std::int64_t count, int root) override;
  void send(const float* values, std::int64_t count, int peer) override;
  void receive(float* values, std::int64_t count, int peer) override;

  /// All at once, each of `count` values.
  virtual void swap_all(std::span<const Swap> swaps, std::int64_t count) = 0;

 protected:
  OrderedCollectives(int rank, int size);

  int size() const { return size_; }

 private:
  virtual void copy(const float* from, float* to, std::int64_t count) = 0;
  /// `parts` has `count` values for each rank.
  virtual void add_in_order(const float* parts, float* sum, std::int64_t count) = 0;
  /// At least a value for each rank. Longer messages go in pieces.
  virtual std::span<float> scratch() = 0;

  /// Sends each peer the values at its multiple of `stride`, and puts those of each in its place in `all`.
  void trade(const float* own, std::int64_t stride, float* all, std::int64_t count);

  int rank_;
  int size_;
  std::vector<Swap> swaps_;
};

}  // namespace pestle::comm
