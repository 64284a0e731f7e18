// A task is a block of outputs, and makes all its passes over the inputs alone. Its partial sums are compact
// and private, so threads do not wait for each other between passes, and `c` is touched once.
#include <atomic>

#include "blas/dense/plan.hpp"

namespace pestle::blas::dense {
namespace {

/// `a` as the passes read it: where it is, or in a copy that has one pass after another.
struct Passes {
  Matrix<const float> first;
  std::int64_t step = 0;

  Matrix<const float> part(std::int64_t pass, Range rows, std::int64_t depth) const {
    return {first.address(rows.begin, 0) + pass * step, rows.size(), depth, first.layout, first.stride};
  }
};

Passes leave_in_place(const Matrix<const float>& a, std::int64_t depth) {
  return {a, a.row_major() ? depth : depth * a.stride};
}

Passes copy_for_all(const Matrix<const float>& a, std::int64_t depth, const Crew& crew) {
  const std::int64_t stride = padded_stride(depth);
  const std::int64_t passes = ceil_div(a.columns, depth);
  const std::size_t bytes = passes * a.rows * stride * sizeof(float);
  std::optional<PageMemory>& memory = *crew.shared;
  if (!memory || memory->size() < bytes) memory.emplace(bytes);
  auto* const copy = reinterpret_cast<float*>(memory->data());
  // A few rows at a time are a few streams. Turning columns round needs longer pieces of them.
  const std::int64_t height = a.row_major() ? 4 : 256;
  const std::int64_t bands = ceil_div(a.rows, height);
  const std::int64_t shares = a.row_major() ? 1 : passes;
  crew.run(bands * shares, [&](std::int64_t task, const Crew& /*alone*/) {
    const Range rows = aligned_part(a.rows, height, bands, task % bands);
    const Range some = even_part(passes, shares, task / bands);
    for (std::int64_t pass = some.begin; pass < some.end; ++pass) {
      pack_a(crew.kernels, part_of(a, rows, aligned_part(a.columns, depth, passes, pass)),
             copy + (pass * a.rows + rows.begin) * stride, stride);
    }
  });
  return {{copy, a.rows, depth, Layout::row_major, stride}, a.rows * stride};
}

/// Runs `strip` down the rows of a row-major `a`, and leaves its outputs at the row after them.
void multiply_strips(const Kernels& kernels, Strip& strip, const Matrix<const float>& a) {
  strip.a_stride = a.stride;
  for (std::int64_t row = 0; row < a.rows; row += strip.rows) {
    strip.rows = next_strip_rows(a.rows - row);
    strip.a = a.address(row, 0);
    strip.upcoming = row + strip.rows < a.rows ? a.address(row + strip.rows, 0) : nullptr;
    kernels.multiply_strip(strip);
    if (strip.c != nullptr) strip.c += strip.rows * strip.c_stride;
    strip.sums += strip.rows * strip.sums_stride;
  }
}

void multiply_pass(Strip& strip, const Matrix<const float>& a, const Crew& crew) {
  if (a.row_major()) return multiply_strips(crew.kernels, strip, a);
  float* const turned = crew.workspace().a_block();
  const std::int64_t stride = padded_stride(a.columns);
  for (std::int64_t row = 0; row < a.rows; row += turned_rows) {
    const Range rows{row, std::min(a.rows, row + turned_rows)};
    pack_a(crew.kernels, part_of(a, rows, {0, a.columns}), turned, stride);
    multiply_strips(crew.kernels, strip, {turned, rows.size(), a.columns, Layout::row_major, stride});
  }
}

/// A `b` of one tile is packed as it is, and a few rows would not repay aligning it.
bool is_worth_packing(const Matrix<const float>& b, std::int64_t rows, const Kernels& kernels) {
  return !b.row_major() || b.stride > kernels.tile_width || b.columns % kernels.vector_width != 0 ||
         rows > max_few_rows;
}

void multiply_block(const Gemm& product, const Passes& a, const Block& block, std::int64_t depth,
                    const Crew& crew) {
  const Matrix<float> c = part_of(product.c, block.rows, block.columns);
  const Workspace& workspace = crew.workspace();
  const std::int64_t tiles = ceil_div(c.columns, crew.kernels.tile_width);
  const std::int64_t passes = ceil_div(product.b.rows, depth);
  Strip strip{.columns = c.columns,
              .sums_stride = passes > 1 || !c.row_major() ? tiles * crew.kernels.tile_width : 0,
              .c_stride = c.stride,
              .alpha = product.alpha,
              .beta = product.beta,
              .upcoming_period = line_floats * tiles};
  for (std::int64_t pass = 0; pass < passes; ++pass) {
    const Range inputs = aligned_part(product.b.rows, depth, passes, pass);
    const Matrix<const float> b = part_of(product.b, inputs, block.columns);
    if (is_worth_packing(b, c.rows, crew.kernels)) {
      pack_b(crew.kernels, b, workspace.b_block(), strip);
    } else {
      point_at_b(crew.kernels, b, strip);
    }
    strip.depth = inputs.size();
    strip.resume = pass > 0;
    strip.sums = workspace.sums();
    strip.c = pass == passes - 1 && c.row_major() ? c.data : nullptr;
    multiply_pass(strip, a.part(pass, block.rows, inputs.size()), crew);
  }
  if (!c.row_major())
    finish_sums(crew.kernels, {workspace.sums(), c.rows, c.columns, strip.sums_stride}, product.alpha,
                product.beta, c);
}

void run_plan(const Gemm& product, const Plan& plan, const Crew& crew) {
  const Passes a =
      plan.shares_a() ? copy_for_all(product.a, plan.depth(), crew) : leave_in_place(product.a, plan.depth());
  std::atomic<std::int64_t> next{0};
  crew.run(std::min<std::int64_t>(crew.threads, plan.tasks()),
           [&](std::int64_t /*thread*/, const Crew& alone) {
             for (std::int64_t task = next++; task < plan.tasks(); task = next++)
               multiply_block(product, a, plan.task(task), plan.depth(), alone);
           });
}

}  // namespace

void multiply_blocked(const Gemm& product, const Crew& crew) {
  const Plan plan(product, crew);
  const std::int64_t rows = product.c.rows;
  if (!plan.shares_a() || rows <= plan.shared_rows()) return run_plan(product, plan, crew);
  const std::int64_t parts = ceil_div(rows, plan.shared_rows());
  for (std::int64_t index = 0; index < parts; ++index) {
    const Range some = even_part(rows, parts, index);
    Gemm part = product;
    part.a = part_of(product.a, some, {0, product.a.columns});
    part.c = part_of(product.c, some, {0, product.c.columns});
    run_plan(part, Plan(part, crew), crew);
  }
}

}  // namespace pestle::blas::dense
