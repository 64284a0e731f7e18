#include "blas/dense/plan.hpp"

namespace pestle::blas::dense {
namespace {

/// With this many blocks each, threads finish nearly together whatever the count.
constexpr std::int64_t blocks_per_thread = 8;
/// In a narrower task, fetching a strip of `a` would take about as long as using it.
constexpr std::int64_t min_task_columns = 64;
/// In a shorter one, packing `b` would take a tenth of the time.
constexpr std::int64_t min_task_rows = 192;
/// From here on, copying a row-major `a` costs less than reading it with a stride each time.
constexpr std::int64_t min_columns_to_share = 1024;
/// Fresh memory is slow to fault in, so the copy is kept small beside the product, but not so small that
/// packing `b` for each part of it would show.
constexpr std::int64_t outputs_per_shared_row = 16384;
constexpr std::int64_t rows_worth_packing_b = 1024;

/// Equal passes. What a narrow `b` leaves of its block goes to making them longer.
std::int64_t pass_depth(const Gemm& product, std::int64_t width, const Blocking& blocking) {
  const std::int64_t held = product.a.row_major() ? width : std::max(width, turned_rows);
  const std::int64_t deepest =
      std::max(blocking.depth, blocking.block_floats / held / line_floats * line_floats);
  const std::int64_t inputs = product.a.columns;
  return std::min(inputs, round_up(ceil_div(inputs, ceil_div(inputs, deepest)), line_floats));
}

/// Quarters `begin` to `end` of a range.
Range quarters(Range range, std::int64_t unit, int begin, int end) {
  return {range.begin + aligned_part(range.size(), unit, 4, begin).begin,
          range.begin + aligned_part(range.size(), unit, 4, end - 1).end};
}

}  // namespace

Plan::Plan(const Gemm& product, const Crew& crew)
    : rows_(product.c.rows), columns_(product.c.columns), tile_width_(crew.kernels.tile_width) {
  const Blocking& blocking = crew.blocking;
  const std::int64_t tiles = ceil_div(columns_, tile_width_);
  depth_ = pass_depth(product, tiles * tile_width_, blocking);
  const std::int64_t passes = ceil_div(product.a.columns, depth_);

  const std::int64_t widest = std::min(blocking.block_floats / depth_, blocking.sums_floats / strip_rows);
  column_blocks_ = ceil_div(tiles, widest / tile_width_);
  const std::int64_t strip_sums = strip_rows * ceil_div(tiles, column_blocks_) * tile_width_;
  const bool keeps_sums = passes > 1 || !product.c.row_major();
  row_blocks_ = keeps_sums ? ceil_div(ceil_div(rows_, strip_rows), blocking.sums_floats / strip_sums) : 1;

  shared_rows_ = std::min(blocking.shared_floats / (passes * padded_stride(depth_)),
                          std::max(rows_worth_packing_b, rows_ * columns_ / outputs_per_shared_row));
  const bool reused =
      product.a.row_major() ? passes > 1 && columns_ >= min_columns_to_share : column_blocks_ > 1;
  shares_a_ = reused && crew.shared != nullptr && shared_rows_ >= std::min(rows_, min_task_rows);

  const bool turns_a = !product.a.row_major() && !shares_a_;
  cut_for_threads(crew.threads, turns_a);
  tapers_columns_ = !turns_a && columns_ / column_blocks_ >= 3 * min_task_columns;
  const bool tapers = tapers_columns_ || rows_ / row_blocks_ >= 4 * min_task_rows;
  if (crew.threads > 1 && tapers) tapered_ = std::min<std::int64_t>(crew.threads, blocks());
}

/// Each further block of rows packs `b` again, so columns are cut first, unless each turns `a` round again.
void Plan::cut_for_threads(int threads, bool turns_a) {
  while (blocks() % threads != 0 && blocks() < blocks_per_thread * threads) {
    const bool rows_are_spent = row_blocks_ == ceil_div(rows_, strip_rows);
    if (rows_are_spent || (!turns_a && columns_ / (column_blocks_ + 1) >= min_task_columns)) {
      if (column_blocks_ == ceil_div(columns_, tile_width_)) return;
      ++column_blocks_;
    } else {
      ++row_blocks_;
    }
  }
}

Block Plan::block(std::int64_t index) const {
  return {aligned_part(rows_, strip_rows, row_blocks_, index / column_blocks_),
          aligned_part(columns_, tile_width_, column_blocks_, index % column_blocks_)};
}

Block Plan::task(std::int64_t index) const {
  const std::int64_t whole = blocks() - tapered_;
  if (index < whole) return block(index);
  Block piece = block(whole + (index - whole) % tapered_);
  const auto round = static_cast<int>((index - whole) / tapered_);
  Range& cut = tapers_columns_ ? piece.columns : piece.rows;
  cut = quarters(cut, tapers_columns_ ? tile_width_ : strip_rows, round == 0 ? 0 : round + 1, round + 2);
  return piece;
}

}  // namespace pestle::blas::dense
