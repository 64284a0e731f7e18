// What `ulimit -v` leaves for a model. It counts all that is mapped, and so the whole checkpoint too.
#pragma once

#include <cstdint>

#include "device/device.hpp"

namespace pestle {

/// Measured while the checkpoint is mapped, as it is until the weights are packed.
class AddressRoom {
 public:
  explicit AddressRoom(const device::Device& device);

  /// For weights, arena, keys and values. The largest number if there is no cap, or they go to a GPU.
  std::int64_t bytes() const { return bytes_; }
  /// A cap under which there would be room for `needed` bytes.
  std::int64_t cap_for(std::int64_t needed) const;

 private:
  std::int64_t taken_ = 0;
  std::int64_t bytes_;
};

}  // namespace pestle
