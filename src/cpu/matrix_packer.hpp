#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.hpp"
#include "base/thread_pool.hpp"
#include "blas/packing.hpp"
#include "device/device.hpp"

namespace pestle::cpu {

blas::PackedLayout layout_of(const device::MatrixFormat& format);
std::int64_t packed_bytes(const device::MatrixFormat& format);

/// Gives memory for the next so many bytes of packed weights.
using Place = FunctionRef<std::byte*(std::int64_t bytes)>;

/// Packs a matrix from its first byte to its last, about `batch_bytes` at a time. Quantizing
/// takes the source's `input_power`.
void pack_matrix(const device::WeightSource& source, std::span<const double> input_power,
                 std::int64_t batch_bytes, ThreadPool& pool, Place place);

}  // namespace pestle::cpu
