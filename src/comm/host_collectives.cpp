#include "comm/host_collectives.hpp"

#include <algorithm>
#include <functional>

namespace pestle::comm {
namespace {

/// For each rank: long enough that latency is a small part of a message, and short enough to be added from
/// L2.
constexpr std::int64_t piece_values = 1 << 16;

}  // namespace

HostCollectives::HostCollectives(Mpi& mpi)
    : OrderedCollectives(mpi.rank(), mpi.size()), mpi_(mpi), scratch_(piece_values * mpi.size()) {
  requests_.reserve(2 * std::int64_t{mpi.size()});
}

void HostCollectives::swap(std::span<const Swap> swaps, std::int64_t count) {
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
  if (size() == 1) copy(parts, sum, count);
  for (int rank = 1; rank < size(); ++rank) {
    const float* const so_far = rank == 1 ? parts : sum;
    std::transform(so_far, so_far + count, parts + rank * count, sum, std::plus{});
  }
}

}  // namespace pestle::comm
