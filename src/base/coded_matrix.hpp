// Weights as a file holds them, where a view cannot say that: quantized, or in another order than the
// model's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/block_type.hpp"
#include "base/integers.hpp"
#include "base/weight_format.hpp"

namespace pestle {

/// Rows of blocks, and where the file has put them.
struct BlockRows {
  const BlockType* type = nullptr;
  /// Which of the file's rows each of the matrix's is. Empty if they are in order.
  std::vector<std::int32_t> row_order;
  /// The same for runs of `run_length` columns.
  std::vector<std::int32_t> run_order;
  std::int64_t run_length = 0;
  /// Set if a block's numbers lie in several tensors. It stands in for the type's `unpack`.
  std::function<void(std::int64_t row, std::int64_t block, UnpackedBlock& out)> gather;
  /// Changes with whatever `gather` depends on, the file of the codes aside.
  std::string version;

  std::int64_t stored_column(std::int64_t column) const {
    return run_order.empty() ? column : run_order[column / run_length] * run_length + column % run_length;
  }
};

/// A borrowed matrix of outputs x inputs, or part of one. Its numbers may have any alignment.
struct CodedMatrix {
  WeightFormat coding;
  std::int64_t rows = 0;
  /// The inputs that this part has, out of `stored_columns`.
  Range columns;
  std::int64_t stored_columns = 0;
  /// Rows of `blocks`, if that is set. Otherwise Pestle's own, which blas/quantized_format.hpp explains:
  /// [rows][groups][bits] 64-bit words. Bit i of word p is bit p of the group's code number i.
  const std::byte* codes = nullptr;
  const std::byte* scales = nullptr;       ///< [rows][groups] BF16.
  const std::byte* multipliers = nullptr;  ///< [stored_columns] F32, as are the means.
  const std::byte* means = nullptr;
  /// Whether the model sees it as inputs x outputs.
  bool is_transposed = false;
  /// Stands in for the scales, the multipliers and the means.
  std::shared_ptr<const BlockRows> blocks;
  std::int64_t first_row = 0;  ///< Of this part, in the order of `blocks`.

  std::int64_t groups() const { return ceil_div(stored_columns, coding.group); }
  std::int64_t group_bytes() const { return coding.group * coding.bits / 8; }
  std::int64_t row_bytes() const {
    return blocks ? stored_columns * blocks->type->bytes / blocks->type->weights : groups() * group_bytes();
  }
  const std::byte* codes_at(std::int64_t row, std::int64_t group) const {
    return codes + row * row_bytes() + group * group_bytes();
  }
  const std::byte* scale_at(std::int64_t row, std::int64_t group) const {
    return scales + (row * groups() + group) * sizeof(BFloat16);
  }
  const std::byte* blocks_of(std::int64_t row) const {
    return codes_at(blocks->row_order.empty() ? row : blocks->row_order[first_row + row] - first_row, 0);
  }
  /// Parts of a matrix share these out, though a part's own rows may lie in another's.
  std::span<const std::byte> code_bytes() const { return {codes, codes_at(rows, 0)}; }

  CodedMatrix part(Range outputs, Range inputs) const {
    CodedMatrix own = *this;
    own.rows = outputs.size();
    own.columns = {columns.begin + inputs.begin, columns.begin + inputs.end};
    own.codes = codes_at(outputs.begin, 0);
    if (blocks) {
      own.first_row += outputs.begin;
    } else {
      own.scales = scale_at(outputs.begin, 0);
    }
    return own;
  }

  bool operator==(const CodedMatrix&) const = default;
};

}  // namespace pestle
