#pragma once

#include "blas/dense/methods.hpp"

namespace pestle::blas::dense {

/// A column-major `a` is turned round this many rows at a time: whole strips, and whole cache lines.
inline constexpr std::int64_t turned_rows = 48;

struct Block {
  Range rows;
  Range columns;
};

/// Cuts a blocked product's inputs into passes, and its outputs into tasks that are to be started in order.
class Plan {
 public:
  Plan(const Gemm& product, const Crew& crew);

  std::int64_t depth() const { return depth_; }
  /// Whether `a` is used often enough to be copied first, a pass after a pass, for all tasks.
  bool shares_a() const { return shares_a_; }
  /// The most rows that such a copy may have.
  std::int64_t shared_rows() const { return shared_rows_; }

  std::int64_t tasks() const { return blocks() + 2 * tapered_; }
  Block task(std::int64_t index) const;

 private:
  void cut_for_threads(int threads, bool turns_a);
  std::int64_t blocks() const { return row_blocks_ * column_blocks_; }
  Block block(std::int64_t index) const;

  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t tile_width_;
  std::int64_t depth_;
  std::int64_t shared_rows_;
  bool shares_a_;
  std::int64_t column_blocks_;
  std::int64_t row_blocks_;
  /// The last blocks are each cut into a half and two quarters, so that threads finish together.
  std::int64_t tapered_ = 0;
  bool tapers_columns_;
};

/// An odd number of cache lines, so that the rows of a strip fall in different sets.
inline std::int64_t padded_stride(std::int64_t length) { return round_up(length, line_floats) | line_floats; }

}  // namespace pestle::blas::dense
