// Quantized weights as a file holds them, in an order that no processor or kernel has a say in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/integers.hpp"
#include "base/weight_format.hpp"

namespace pestle {

/// A borrowed matrix of outputs x inputs, or part of one. blas/quantized_format.hpp says what its numbers
/// mean. They may have any alignment.
struct CodedMatrix {
  WeightFormat coding;
  std::int64_t rows = 0;
  /// The inputs that this part has, out of `stored_columns`.
  Range columns;
  std::int64_t stored_columns = 0;
  /// [rows][groups][bits] 64-bit words. Bit i of word p is bit p of the group's code number i.
  const std::byte* codes = nullptr;
  const std::byte* scales = nullptr;       ///< [rows][groups] BF16.
  const std::byte* multipliers = nullptr;  ///< [stored_columns] F32, as are the means.
  const std::byte* means = nullptr;
  /// Whether the model sees it as inputs x outputs.
  bool is_transposed = false;

  std::int64_t groups() const { return ceil_div(stored_columns, coding.group); }
  std::int64_t group_bytes() const { return coding.group * coding.bits / 8; }
  std::int64_t row_bytes() const { return groups() * group_bytes(); }
  const std::byte* codes_at(std::int64_t row, std::int64_t group) const {
    return codes + row * row_bytes() + group * group_bytes();
  }
  const std::byte* scale_at(std::int64_t row, std::int64_t group) const {
    return scales + (row * groups() + group) * size_of(coding.scale_type);
  }
  std::span<const std::byte> code_bytes() const { return {codes, codes_at(rows, 0)}; }

  CodedMatrix part(Range outputs, Range inputs) const {
    CodedMatrix own = *this;
    own.rows = outputs.size();
    own.columns = {columns.begin + inputs.begin, columns.begin + inputs.end};
    own.codes = codes_at(outputs.begin, 0);
    own.scales = scale_at(outputs.begin, 0);
    return own;
  }

  bool operator==(const CodedMatrix&) const = default;
};

}  // namespace pestle
