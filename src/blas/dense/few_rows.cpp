// A few rows of outputs use each value of `b` too little to wait while a block of it is packed. Instead,
// shallow passes run along its rows, fetching ahead as they multiply, and the sums wait in L2.
#include "blas/dense/methods.hpp"

namespace pestle::blas::dense {
namespace {

/// All the rows go over this many columns before the next ones, and find them in the cache.
constexpr std::int64_t chunk_columns = max_tile_width;
/// How far along the rows of `b` to prefetch.
constexpr std::int64_t lookahead = chunk_columns;
/// So many rows of `b` stay in L1 together, however far apart they are.
constexpr std::int64_t cache_ways = 8;

/// Each input of a pass is a stream from memory, and few of those run fastest. But each pass also loads and
/// stores every sum, which matters once there are enough rows for arithmetic to be the limit.
std::int64_t pass_depth(std::int64_t rows) {
  if (rows <= 2 * strip_rows) return cache_ways;
  return rows <= 32 ? 24 : rows <= 48 ? 32 : 64;
}

/// Prefetches a chunk of `b` a few rows at a time, so that memory and arithmetic overlap.
class ChunkFetch {
 public:
  ChunkFetch(const Matrix<const float>& b, Range inputs, std::int64_t column, std::int64_t rows_per_turn)
      : stride_(b.stride), rows_per_turn_(rows_per_turn), rows_left_(inputs.size()) {
    if (column >= b.columns) {
      column -= b.columns;
      inputs.begin = inputs.end;
      rows_left_ = std::min(rows_left_, b.rows - inputs.end);
    }
    if (rows_left_ > 0) next_ = b.address(inputs.begin, column);
  }

  void take_turn() {
    for (std::int64_t i = 0; i < rows_per_turn_ && rows_left_ > 0; ++i, --rows_left_, next_ += stride_) {
      for (std::int64_t at = 0; at < chunk_columns; at += line_floats) __builtin_prefetch(next_ + at, 0, 2);
    }
  }

 private:
  const float* next_ = nullptr;
  std::int64_t stride_;
  std::int64_t rows_per_turn_;
  std::int64_t rows_left_;
};

void multiply_columns(const Gemm& part, const Crew& crew) {
  const auto& [a, b, c, alpha, beta] = part;
  const Kernels& kernels = crew.kernels;
  const Workspace& workspace = crew.workspace();
  const std::int64_t depth = pass_depth(c.rows);
  const std::int64_t rows_per_turn = ceil_div(depth, ceil_div(c.rows, strip_rows));
  Strip strip{
      .a_stride = depth, .sums_stride = chunk_columns, .c_stride = c.stride, .alpha = alpha, .beta = beta};
  for (std::int64_t input = 0; input < a.columns; input += depth) {
    const Range inputs{input, std::min(a.columns, input + depth)};
    const bool finishes = inputs.end == a.columns && c.row_major();
    pack_a(kernels, part_of(a, {0, c.rows}, inputs), workspace.a_block(), depth);
    strip.depth = inputs.size();
    strip.resume = input > 0;
    for (std::int64_t first = 0; first < c.columns; first += chunk_columns) {
      strip.columns = std::min(chunk_columns, c.columns - first);
      const Matrix<const float> chunk = part_of(b, inputs, {first, first + strip.columns});
      // Rows a power of two apart push each other out of L1, which a second strip would pay for.
      if (depth > cache_ways || strip.columns < chunk_columns) {
        pack_b(kernels, chunk, workspace.b_block(), strip);
      } else {
        point_at_b(kernels, chunk, strip);
      }
      ChunkFetch fetch(b, inputs, first + lookahead, rows_per_turn);
      for (std::int64_t row = 0; row < c.rows; row += strip.rows) {
        strip.rows = next_strip_rows(c.rows - row);
        strip.a = workspace.a_block() + row * depth;
        strip.sums = workspace.sums() + first * c.rows + row * chunk_columns;
        strip.c = finishes ? c.address(row, first) : nullptr;
        fetch.take_turn();
        kernels.multiply_strip(strip);
      }
    }
  }
  if (c.row_major()) return;
  for (std::int64_t first = 0; first < c.columns; first += chunk_columns) {
    const Range columns{first, std::min(c.columns, first + chunk_columns)};
    finish_sums(kernels, {workspace.sums() + first * c.rows, c.rows, columns.size(), chunk_columns}, alpha,
                beta, part_of(c, {0, c.rows}, columns));
  }
}

}  // namespace

void multiply_few_rows(const Gemm& product, const Crew& crew) {
  const auto& [a, b, c, alpha, beta] = product;
  const std::int64_t chunks = ceil_div(c.columns, chunk_columns);
  const std::int64_t widest = crew.blocking.block_floats / (c.rows * chunk_columns);
  const std::int64_t tasks = std::min(chunks, round_up(ceil_div(chunks, widest), crew.threads));
  crew.run(tasks, [&](std::int64_t task, const Crew& alone) {
    const Range columns = aligned_part(product.c.columns, chunk_columns, tasks, task);
    Gemm part = product;
    part.b = part_of(product.b, {0, product.b.rows}, columns);
    part.c = part_of(product.c, {0, product.c.rows}, columns);
    multiply_columns(part, alone);
  });
}

}  // namespace pestle::blas::dense
