#include "comm/ordered_collectives.hpp"

#include <algorithm>
#include <array>

namespace pestle::comm {
namespace {

/// Sending everyone everything takes one round and not two, which is worth this many more values on the wire.
constexpr std::int64_t values_per_round = 4096;

}  // namespace

OrderedCollectives::OrderedCollectives(int rank, int size) : rank_(rank), size_(size) {
  swaps_.reserve(size);
}

void OrderedCollectives::trade(const float* own, std::int64_t stride, float* all, std::int64_t count) {
  swaps_.clear();
  // Each starts with another peer, so that they do not all queue at rank 0.
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    swaps_.push_back({peer, own + peer * stride, all + peer * count});
  }
  if (own + rank_ * stride != all + rank_ * count) copy(own + rank_ * stride, all + rank_ * count, count);
  swap_all(swaps_, count);
}

void OrderedCollectives::all_gather(const float* own, float* all, std::int64_t count) {
  trade(own, 0, all, count);
}

void OrderedCollectives::reduce_scatter(const float* own, float* sum, std::int64_t count) {
  const std::int64_t room = std::ssize(scratch()) / size_;
  for (std::int64_t done = 0; done < count; done += room) {
    const std::int64_t piece = std::min(room, count - done);
    trade(own + done, count, scratch().data(), piece);
    add_in_order(scratch().data(), sum + done, piece);
  }
}

void OrderedCollectives::all_reduce(const float* own, float* sum, std::int64_t count) {
  std::int64_t done = 0;
  if (const std::int64_t each = count / size_; each > 0 && count * (size_ - 2) > values_per_round) {
    reduce_scatter(own, sum + rank_ * each, each);
    all_gather(sum + rank_ * each, sum, each);
    done = each * size_;
  }
  for (const std::int64_t room = std::ssize(scratch()) / size_; done < count; done += room) {
    const std::int64_t piece = std::min(room, count - done);
    all_gather(own + done, scratch().data(), piece);
    add_in_order(scratch().data(), sum + done, piece);
  }
}

/// Those that have the values double in each round.
void OrderedCollectives::broadcast(float* values, std::int64_t count, int root) {
  const int place = (rank_ - root + size_) % size_;
  for (int holders = 1; holders < size_; holders *= 2) {
    if (place < holders && place + holders < size_) send(values, count, (rank_ + holders) % size_);
    if (place >= holders && place < 2 * holders) receive(values, count, (rank_ - holders + size_) % size_);
  }
}

void OrderedCollectives::send(const float* values, std::int64_t count, int peer) {
  swap_all(std::array{Swap{.peer = peer, .from = values}}, count);
}

void OrderedCollectives::receive(float* values, std::int64_t count, int peer) {
  swap_all(std::array{Swap{.peer = peer, .to = values}}, count);
}

}  // namespace pestle::comm
