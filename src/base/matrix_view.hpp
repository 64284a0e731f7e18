#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/dtype.hpp"

namespace pestle {

/// Reads a value from bytes of any alignment.
template <class T>
T load_unaligned(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// A borrowed matrix of floating-point values, at any alignment. Strides count elements.
struct MatrixView {
  DType type = DType::f32;
  const std::byte* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  const std::byte* address(std::int64_t row, std::int64_t column) const {
    return data + (row * row_stride + column * column_stride) * size_of(type);
  }

  float at(std::int64_t row, std::int64_t column) const {
    const std::byte* bytes = address(row, column);
    if (type == DType::f16) return to_float(load_unaligned<Half>(bytes));
    if (type == DType::bf16) return to_float(load_unaligned<BFloat16>(bytes));
    return load_unaligned<float>(bytes);
  }

  MatrixView transposed() const { return {type, data, columns, rows, column_stride, row_stride}; }
  bool operator==(const MatrixView&) const = default;
};

}  // namespace pestle
