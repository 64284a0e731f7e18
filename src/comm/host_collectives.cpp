#include "comm/host_collectives.hpp"

#include <algorithm>
#include <array>

namespace pestle::comm {
namespace {

/// For each rank: long enough that latency is a small part of a message, and short enough to be added from
/// L2.
constexpr std::int64_t piece_values = 1 << 16;

void add(const float* __restrict values, float* __restrict sum, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sum[i] += values[i];
}

}  // namespace

HostCollectives::HostCollectives(Mpi& mpi)
    : OrderedCollectives(mpi.rank(), mpi.size()), mpi_(mpi), scratch_(piece_values * mpi.size()) {
  requests_.reserve(2 * std::int64_t{mpi.size()});
}

/// Two values have one sum in either order, so the peer's can go straight to the result.
void HostCollectives::all_reduce(const float* own, float* sum, std::int64_t count) {
  if (size() != 2) return OrderedCollectives::all_reduce(own, sum, count);
  for (std::int64_t done = 0; done < count; done += piece_values) {
    const std::int64_t piece = std::min(piece_values, count - done);
    swap_all(std::array{Swap{1 - mpi_.rank(), own + done, sum + done}}, piece);
    add(own + done, sum + done, piece);
  }
}

void HostCollectives::swap_all(std::span<const Swap> swaps, std::int64_t count) {
  for (const auto& [peer, from, to] : swaps) {
    if (to != nullptr)
      mpi_.receive(Tag::values, peer, std::as_writable_bytes(std::span(to, count)), requests_);
  }
  for (const auto& [peer, from, to] : swaps) {
    if (from != nullptr) mpi_.send(Tag::values, peer, std::as_bytes(std::span(from, count)), requests_);
  }
  mpi_.wait(requests_);
}

void HostCollectives::copy(const float* from, float* to, std::int64_t count) { std::copy_n(from, count, to); }

void HostCollectives::add_in_order(const float* parts, float* sum, std::int64_t count) {
  copy(parts, sum, count);
  for (int rank = 1; rank < size(); ++rank) add(parts + rank * count, sum, count);
}

}  // namespace pestle::comm
