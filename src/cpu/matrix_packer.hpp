#pragma once

#include <cstddef>
#include <cstdint>

#include "device/matrix_panels.hpp"
#include "device/pack_weights.hpp"

namespace pestle::cpu {

using device::layout_of;

inline blas::PackedMatrix packed_in(const device::Buffer& buffer, const device::WeightMatrix& matrix) {
  return {layout_of(matrix.format), buffer.host_data() + matrix.offset};
}

std::int64_t packed_bytes(const device::MatrixFormat& format);

void pack_matrix(const device::WeightSource& source, std::span<const double> input_power,
                 std::int64_t batch_bytes, ThreadPool& pool, device::Place place);

inline constexpr device::Packer packer{"cpu panels", 4, pack_matrix};

}  // namespace pestle::cpu
