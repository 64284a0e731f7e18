#include "blas/chosen_panels.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "blas/plain_product.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::blas {
namespace {

/// Few enough that their logits are still in the cache when they are searched.
constexpr std::int64_t refined_rows = 48;

using Shortlist = std::array<std::int32_t, refined_panels>;

/// A value that is NaN counts for nothing; its row is an error in any case.
Shortlist find_best_panels(const float* outputs, std::int64_t count) {
  struct Entry {
    float peak;
    std::int32_t panel;
  };
  // In order, best first.
  std::array<Entry, refined_panels> best{};
  for (int i = 0; i < refined_panels; ++i) best[i] = {-std::numeric_limits<float>::infinity(), i};
  for (std::int64_t first = 0; first < count; first += panel_width) {
    const float peak = count - first >= panel_width ? simd::maximum(outputs + first, panel_width)
                                                    : *std::max_element(outputs + first, outputs + count);
    if (!(peak > best.back().peak)) continue;
    auto* const place = std::ranges::upper_bound(best, peak, std::greater{}, &Entry::peak);
    std::shift_right(place, best.end(), 1);
    *place = {peak, static_cast<std::int32_t>(first / panel_width)};
  }
  Shortlist panels{};
  std::ranges::transform(best, panels.begin(), &Entry::panel);
  return panels;
}

}  // namespace

void multiply_chosen(const Product& product, std::int64_t row, std::span<const std::int32_t> panels,
                     Isa isa) {
  const PackedLayout& layout = product.weights.layout;
  alignas(64) float sums[tile_width];
  Tile tile{.x = product.x + row * product.x_stride,
            .rows = 1,
            .type = layout.type,
            .panel_count = static_cast<int>(panels.size()),
            .depth = layout.inputs,
            .sums = sums,
            .lookahead = lookahead_bytes,
            .coding = layout.coding,
            .groups = layout.quantized() ? product.groups + row * layout.input_room() : nullptr};
  for (int p = 0; p < tile.panel_count; ++p) tile.panels[p] = product.weights.panel(panels[p]);
  if (layout.coding.is_plain()) {
    PlainBlock block{.panel_count = tile.panel_count, .rows = 1, .inputs = tile.groups, .sums = sums};
    std::ranges::copy(tile.panels, block.panels);
    multiply_plain(layout, block, isa, [](Range /*rows*/) {});
  } else {
    with_isa(isa, [&]<Isa chosen> {
      layout.quantized()       ? multiply_quantized_tile<chosen>(tile)
      : layout.coding.is_fp8() ? multiply_fp8_tile<chosen>(tile)
                               : multiply_tile<chosen>(tile);
    });
  }
  for (int p = 0; p < tile.panel_count; ++p) {
    const Range outputs = layout.rows_of(panels[p]);
    std::copy_n(sums + p * panel_width, outputs.size(),
                product.out + row * product.out_stride + outputs.begin);
  }
}

void multiply_chosen(const Product& product, std::int64_t row, std::span<const std::int32_t> panels, Isa isa,
                     ThreadPool& pool) {
  const std::int64_t tasks = ceil_div(std::ssize(panels), tile_panels);
  pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
    const Range part = even_part(std::ssize(panels), tasks, task);
    multiply_chosen(product, row, panels.subspan(part.begin, part.size()), isa);
  });
}

void scan_and_refine(const Product& product, const PackedMatrix& scan, Isa isa, ThreadPool& pool) {
  constexpr std::int64_t row_tasks = refined_panels / tile_panels;
  const auto quantize = with_isa(isa, []<Isa chosen> { return &quantize_inputs<chosen>; });
  const std::int64_t slabs = ceil_div(product.rows, refined_rows);
  for (std::int64_t index = 0; index < slabs; ++index) {
    const Product wide = product.slab(even_part(product.rows, slabs, index));
    Product narrow = wide;
    narrow.weights = scan;
    multiply(narrow, isa, pool);

    std::array<Shortlist, refined_rows> lists;  // NOLINT(*-member-init): only `wide.rows` are used.
    pool.run(wide.rows, [&](std::int64_t row, int /*thread*/) {
      lists[row] = find_best_panels(wide.out + row * wide.out_stride, scan.layout.outputs);
      quantize(wide.x + row * wide.x_stride, wide.weights, wide.groups + row * scan.layout.groups());
    });
    pool.run(wide.rows * row_tasks, [&](std::int64_t task, int /*thread*/) {
      const std::int64_t row = task / row_tasks;
      multiply_chosen(wide, row, std::span(lists[row]).subspan(task % row_tasks * tile_panels, tile_panels),
                      isa);
    });
  }
}

}  // namespace pestle::blas
