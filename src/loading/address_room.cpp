#include "loading/address_room.hpp"

#include <pthread.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "base/memory_caps.hpp"

namespace pestle {
namespace {

/// For a step's logits, the kernels' scratch and the buffers' alignment. Packing needs less, and is over by
/// then.
constexpr std::int64_t loading_scratch_bytes = 56 << 20;

std::int64_t thread_stack_bytes() {
  pthread_attr_t attributes;
  std::size_t bytes = 0;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_getstacksize(&attributes, &bytes);
  ::pthread_attr_destroy(&attributes);
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

AddressRoom::AddressRoom(const device::Device& device) : bytes_(std::numeric_limits<std::int64_t>::max()) {
  const std::optional<std::uint64_t> cap = address_space_cap();
  if (!cap || !device.traits().is_host) return;
  // Packing starts threads of its own.
  taken_ = static_cast<std::int64_t>(address_space_in_use()) + loading_scratch_bytes +
           (device.traits().threads - 1) * thread_stack_bytes();
  const auto whole = static_cast<std::int64_t>(std::min<std::uint64_t>(*cap, bytes_));
  // Keys and values always get some pages, which the last sixteenth is for. Half of the cap is left to
  // requests.
  bytes_ = std::clamp<std::int64_t>((whole - taken_) / 16 * 15, 0, whole / 2);
}

std::int64_t AddressRoom::cap_for(std::int64_t needed) const {
  const std::int64_t least = std::max(taken_ + needed / 15 * 16, 2 * needed);
  return least + least / 8;  // So that keys and values get more than their last few pages.
}

}  // namespace pestle
