#include "blas/product.hpp"

#include <algorithm>
#include <bit>

#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

/// A task's partial sums then take 66 KiB of its thread's stack.
constexpr std::int64_t max_block_rows = 264;
/// Fewer rows than this do too little arithmetic to hide a second read of the weights.
constexpr std::int64_t min_block_rows = 48;
/// Enough tasks that a thread which falls behind can hand some over.
constexpr std::int64_t tasks_per_thread = 8;
/// The weights that a block's rows reuse, and the next block's behind them, fit a 512 KiB L2.
constexpr std::int64_t block_weight_bytes = 192 << 10;
/// Covers memory latency at the rate that one stream is consumed.
constexpr std::ptrdiff_t lookahead_bytes = 1024;

/// One task: some rows, and up to a tile's worth of each section's panels, `step` apart.
struct Block {
  Range rows;
  std::int64_t first_panel = 0;
  std::int64_t step = 1;
  int panels = 0;
};

/// Cuts a product's outputs into tasks. A sum is never cut.
class Schedule {
 public:
  Schedule(const Product& product, int threads)
      : rows_(product.rows),
        panels_(product.weights.layout.section_panels()),
        panels_per_task_(tile_panels / product.weights.layout.sections) {
    const std::int64_t wanted = ceil_div(tasks_per_thread * threads, ceil_div(panels_, panels_per_task_));
    row_blocks_ = std::max(ceil_div(rows_, max_block_rows), std::min(wanted, rows_ / min_block_rows));
    // With whole columns for tasks, only an exact share of the panels keeps the threads level.
    shares_ = row_blocks_ == 1 ? std::min<std::int64_t>(threads, panels_) : 1;
    groups_ = ceil_div(ceil_div(panels_, shares_), panels_per_task_);
  }

  std::int64_t tasks() const { return shares_ * groups_ * row_blocks_; }

  Block block(std::int64_t task) const {
    const Range rows = even_part(rows_, row_blocks_, task % row_blocks_);
    const std::int64_t group = task / row_blocks_ % groups_;
    const Range share = even_part(panels_, shares_, task / row_blocks_ / groups_);
    if (rows_ <= tile_rows) {
      // Memory bounds this. Panels far apart make streams that run on unbroken into the next task's panels.
      return {rows, share.begin + group, groups_, static_cast<int>(ceil_div(share.size() - group, groups_))};
    }
    const Range panels = even_part(share.size(), groups_, group);
    return {rows, share.begin + panels.begin, 1, static_cast<int>(panels.size())};
  }

 private:
  std::int64_t rows_;
  std::int64_t panels_;
  std::int64_t panels_per_task_;
  std::int64_t row_blocks_;
  std::int64_t shares_;
  std::int64_t groups_;
};

template <Isa isa>
void finish_rows(const Product& product, const Block& block, std::int64_t first_row, int rows,
                 const float* sums) {
  const PackedLayout& layout = product.weights.layout;
  PanelEpilogue epilogue{.rows = rows, .activation = product.activation};
  epilogue.residual_stride = product.residual_stride;
  epilogue.out_stride = product.out_stride;
  for (int p = 0; p < block.panels; ++p) {
    const std::int64_t column = (block.first_panel + p * block.step) * panel_width;
    epilogue.columns = static_cast<int>(std::min<std::int64_t>(panel_width, layout.outputs - column));
    epilogue.sums = sums + p * panel_width;
    if (product.bias != nullptr) epilogue.bias = product.bias + column;
    if (layout.sections == 2) {
      epilogue.values = epilogue.sums + block.panels * panel_width;
      if (product.bias != nullptr) epilogue.value_bias = epilogue.bias + layout.outputs;
    }
    if (product.residual != nullptr)
      epilogue.residual = product.residual + first_row * product.residual_stride + column;
    epilogue.out = product.out + first_row * product.out_stride + column;
    finish_panel<isa>(epilogue);
  }
}

/// Where each of a block's panels has the weights of `input`.
int locate_panels(const PackedMatrix& weights, const Block& block, std::int64_t input,
                  const std::byte** panels) {
  const PackedLayout& layout = weights.layout;
  int count = 0;
  for (int section = 0; section < layout.sections; ++section) {
    for (int p = 0; p < block.panels; ++p) {
      const std::int64_t panel = section * layout.section_panels() + block.first_panel + p * block.step;
      panels[count++] = weights.data + panel * layout.panel_bytes() + layout.input_offset(input);
    }
  }
  return count;
}

template <Isa isa>
void multiply_block(const Product& product, const Block& block, const Block& next) {
  const PackedLayout& layout = product.weights.layout;
  const std::int64_t tiles = ceil_div(block.rows.size(), tile_rows);
  const std::int64_t passes =
      tiles == 1 ? 1 : ceil_div(tile_panels * layout.panel_bytes(), block_weight_bytes);
  const std::int64_t depth = round_up(ceil_div(layout.inputs, passes), 2);
  alignas(64) float sums[max_block_rows * tile_width];
  Tile tile{.x_stride = product.x_stride,
            .type = layout.type,
            .sums_stride = tile_width,
            .lookahead = lookahead_bytes};

  for (std::int64_t input = 0; input < layout.inputs; input += depth) {
    const bool last_pass = input + depth >= layout.inputs;
    tile.depth = std::min(depth, layout.inputs - input);
    tile.resume = input > 0;
    tile.panel_count = locate_panels(product.weights, block, input, tile.panels);

    // The tiles take turns to fetch the next pass's panels, so that memory and arithmetic overlap.
    const std::byte* upcoming[tile_panels];
    const int upcoming_count =
        locate_panels(product.weights, last_pass ? next : block, last_pass ? 0 : input + depth, upcoming);
    const auto turns = static_cast<std::int64_t>(
        std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(tiles / tile_panels, 1, 4)));

    for (std::int64_t index = 0; index < tiles; ++index) {
      const Range rows = even_part(block.rows.size(), tiles, index);
      const std::int64_t first_row = block.rows.begin + rows.begin;
      tile.x = product.x + first_row * product.x_stride + input;
      tile.rows = static_cast<int>(rows.size());
      tile.sums = passes == 1 ? sums : sums + rows.begin * tile_width;
      const std::int64_t from_end = tiles - 1 - index;
      const bool fetches = tiles > 1 && from_end / turns < upcoming_count;
      tile.upcoming_step = fetches ? ceil_div(64, turns * tile.panel_count) : 0;
      if (fetches)
        tile.upcoming =
            upcoming[from_end / turns] + layout.input_offset(depth) * (turns - 1 - from_end % turns) / turns;
      multiply_tile<isa>(tile);
      if (last_pass) finish_rows<isa>(product, block, first_row, tile.rows, tile.sums);
    }
  }
}

}  // namespace

void multiply(const Product& product, Isa isa, ThreadPool& pool) {
  if (product.rows == 0) return;
  const Schedule schedule(product, pool.size());
  const auto run_block = with_isa(isa, []<Isa chosen> { return &multiply_block<chosen>; });
  pool.run(schedule.tasks(), [&](std::int64_t task, int /*thread*/) {
    const Block block = schedule.block(task);
    if (block.panels == 0) return;
    run_block(product, block, task + 1 < schedule.tasks() ? schedule.block(task + 1) : Block{});
  });
}

}  // namespace pestle::blas
