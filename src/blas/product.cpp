#include "blas/product.hpp"

#include <algorithm>

#include "blas/plain_product.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

/// Fewer rows than this do too little arithmetic to hide a second read of the weights.
constexpr std::int64_t min_block_rows = 48;
constexpr std::int64_t max_streamed_rows = 4 * tile_rows;
/// Where streamed weights are read more than once, or a panel at a time, it is in pieces that stay in L1.
constexpr std::int64_t piece_depth = 512;
/// A few microseconds of quantizing; less is not worth handing to another thread.
constexpr std::int64_t groups_per_task = 128;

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
  Schedule(std::int64_t rows, const PackedLayout& layout, const Blocking& blocking, int threads, Isa isa)
      : blocking_(blocking),
        rows_(rows),
        panels_(layout.section_panels()),
        is_streamed_(is_streamed(rows, layout, isa)),
        panels_per_task_((is_streamed_ ? tile_panels : blocking.panels_in_tile) / layout.sections) {
    const std::int64_t wanted =
        ceil_div(blocking.tasks_per_thread * threads, ceil_div(panels_, panels_per_task_));
    if (!is_streamed_)
      row_blocks_ =
          std::max(ceil_div(rows_, blocking.rows_in_block), std::min(wanted, rows_ / min_block_rows));
    // Whole blocks for each thread keep its rows in its own cache.
    if (row_blocks_ > threads && rows_ / round_up(row_blocks_, threads) >= min_block_rows)
      row_blocks_ = round_up(row_blocks_, threads);
    // With whole columns for tasks, only an exact share of the panels keeps the threads level.
    shares_ = row_blocks_ == 1 ? std::min<std::int64_t>(threads, panels_) : 1;
    groups_ = ceil_div(ceil_div(panels_, shares_), panels_per_task_);
  }

  /// Every task has all the rows, so the number of tasks depends on the layout alone.
  Schedule(std::int64_t rows, const PackedLayout& layout, Isa isa)
      : blocking_(Blocking::untuned(rows, isa)),
        rows_(rows),
        panels_(layout.section_panels()),
        is_streamed_(is_streamed(rows, layout, isa)),
        panels_per_task_(tile_panels / layout.sections),
        groups_(ceil_div(panels_, panels_per_task_)) {}

  const Blocking& blocking() const { return blocking_; }
  std::int64_t tasks() const { return shares_ * groups_ * row_blocks_; }

  /// The first task of a thread's share.
  std::int64_t first_task(int thread, int threads) const { return even_part(tasks(), threads, thread).begin; }

  /// Tasks go row block by row block, so that a thread tends to keep the same rows from one product to the
  /// next.
  Block block(std::int64_t task) const {
    const Range rows = even_part(rows_, row_blocks_, task / groups_ / shares_);
    const std::int64_t group = task % groups_;
    const Range share = even_part(panels_, shares_, task / groups_ % shares_);
    if (is_streamed_) {
      // Memory bounds this. Panels far apart make streams that run on unbroken into the next task's panels.
      return {rows, share.begin + group, groups_, static_cast<int>(ceil_div(share.size() - group, groups_))};
    }
    const Range panels = even_part(share.size(), groups_, group);
    return {rows, share.begin + panels.begin, 1, static_cast<int>(panels.size())};
  }

 private:
  Blocking blocking_;
  std::int64_t rows_;
  std::int64_t panels_;
  bool is_streamed_;
  std::int64_t panels_per_task_;
  std::int64_t row_blocks_ = 1;
  std::int64_t shares_ = 1;
  std::int64_t groups_;
};

template <Isa isa>
void finish_rows(const Product& product, const Block& block, std::int64_t first_row, int rows,
                 const float* sums) {
  const PackedLayout& layout = product.weights.layout;
  PanelEpilogue epilogue{.rows = rows, .activation = product.activation, .clamp = product.clamp};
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
    if (product.epilogue != nullptr && p == 0 && block.step == 1 &&
        column + block.panels * panel_width <= layout.outputs)
      return product.epilogue->finish(epilogue, block.panels);
    finish_panel<isa>(epilogue);
  }
}

/// A tile's outputs are scattered lines that are often in another core's cache. It must be inlined: GCC drops
/// a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_outputs(const Product& product, const Block& block,
                                                    std::int64_t first_row, int rows) {
  for (std::int64_t row = first_row; row < first_row + rows; ++row) {
    for (int p = 0; p < block.panels; ++p) {
      const std::int64_t column = (block.first_panel + p * block.step) * panel_width;
      __builtin_prefetch(product.out + row * product.out_stride + column, 1);
      if (product.residual != nullptr)
        __builtin_prefetch(product.residual + row * product.residual_stride + column);
    }
  }
}

/// Where each of a block's panels has the weights of `input`.
int locate_panels(const PackedMatrix& weights, const Block& block, std::int64_t input,
                  const std::byte** panels) {
  const PackedLayout& layout = weights.layout;
  const std::byte* const start = weights.panel(block.first_panel) + layout.input_offset(input);
  const std::int64_t panel_bytes = layout.panel_bytes();
  int count = 0;
  for (int section = 0; section < layout.sections; ++section) {
    for (int p = 0; p < block.panels; ++p)
      panels[count++] = start + (section * layout.section_panels() + p * block.step) * panel_bytes;
  }
  return count;
}

/// Has a pass's last tiles fetch the next pass's panels, each a part of one, so that memory and arithmetic
/// overlap.
class FetchRota {
 public:
  FetchRota(const PackedMatrix& weights, const Block& block, std::int64_t input, std::int64_t depth,
            std::int64_t tiles)
      : count_(locate_panels(weights, block, input, panels_)),
        bits_(weights.layout.coding.bits),
        turns_(tiles >= 4 * tile_panels ? 4 : 1),
        part_bytes_(weights.layout.input_offset(depth) / turns_) {}

  void assign(Tile& tile, std::int64_t tiles_after) const {
    tile.upcoming_step = 0;
    if (tiles_after >= count_ * turns_) return;
    tile.upcoming = panels_[tiles_after / turns_] + tiles_after % turns_ * part_bytes_;
    const int bits_in_hand = tile.coding.quantized() ? tile.coding.bits : 32;
    tile.upcoming_step = ceil_div(bits_ == 0 ? 64 : 64 * bits_ / bits_in_hand, turns_ * tile.panel_count);
  }

 private:
  const std::byte* panels_[tile_panels];
  int count_;
  int bits_;
  std::int64_t turns_;
  std::int64_t part_bytes_;
};

Tile start_tile(const Product& product, const Schedule& schedule, const Block& block, std::int64_t input,
                std::int64_t depth) {
  Tile tile{.x_stride = product.x_stride,
            .type = product.weights.layout.type,
            .depth = depth,
            .resume = input > 0,
            .lookahead = schedule.blocking().lookahead,
            .coding = product.weights.layout.coding,
            .groups_stride = product.weights.layout.groups()};
  tile.panel_count = locate_panels(product.weights, block, input, tile.panels);
  return tile;
}

template <Isa isa>
void run_tile(const Product& product, Tile& tile, std::int64_t first_row, std::int64_t input) {
  if (!tile.coding.rounds_inputs()) {
    tile.x = product.x + first_row * product.x_stride + input;
    tile.coding.is_fp8() ? multiply_fp8_tile<isa>(tile) : multiply_tile<isa>(tile);
  } else {
    tile.groups = product.groups + first_row * tile.groups_stride + input / group_size;
    multiply_shared_tile<isa>(tile);
  }
}

/// A few rows take the weights straight from memory. The tiles go through a piece of them in turn, and each
/// fetches its part of the next piece, so that memory is busy all the while.
template <Isa isa>
void stream_block(const Product& product, const Schedule& schedule, std::int64_t task) {
  const Block block = schedule.block(task);
  if (block.panels == 0) return;
  const PackedLayout& layout = product.weights.layout;
  const std::int64_t tiles = ceil_div(product.rows, tile_rows);
  // With short vectors, a tile of several rows takes one panel at a time.
  const bool has_pieces = layout.quantized() && product.rows > (isa == Isa::avx512 ? tile_rows : 2);
  const std::int64_t depth = has_pieces ? piece_depth : layout.inputs;
  alignas(64) float sums[max_streamed_rows * tile_width];
  prefetch_outputs(product, block, 0, static_cast<int>(product.rows));
  for (std::int64_t input = 0; input < layout.inputs; input += depth) {
    Tile tile = start_tile(product, schedule, block, input, std::min(depth, layout.inputs - input));
    tile.bypasses_cache = product.bypasses_cache && !has_pieces;
    tile.fetchers = static_cast<int>(tiles);
    const std::int64_t piece_bytes = layout.input_offset(round_up(tile.depth, layout.input_unit()));
    for (std::int64_t index = 0; index < tiles; ++index) {
      const Range rows = even_part(product.rows, tiles, index);
      tile.rows = static_cast<int>(rows.size());
      tile.sums = sums + rows.begin * tile_width;
      if (has_pieces)
        tile.lookahead = layout.input_offset(depth) + even_part(piece_bytes, tiles, index).begin;
      run_tile<isa>(product, tile, rows.begin, input);
      if (input + depth >= layout.inputs) finish_rows<isa>(product, block, rows.begin, tile.rows, tile.sums);
    }
  }
}

/// Many rows reuse the weights from L2, in as many passes over the inputs as it takes for them to fit.
template <Isa isa>
void multiply_block(const Product& product, const Schedule& schedule, std::int64_t task) {
  const Block block = schedule.block(task);
  if (block.panels == 0) return;
  const Block next = task + 1 < schedule.tasks() ? schedule.block(task + 1) : Block{};
  const PackedLayout& layout = product.weights.layout;
  const std::int64_t tiles = ceil_div(block.rows.size(), schedule.blocking().rows_in_tile);
  // Unpacking takes turns from the products, so it is done once for all the tiles. With
  // shorter vectors that gains nothing.
  const bool widens = isa == Isa::avx512 && layout.quantized() && layout.coding.bits < 8;
  const std::int64_t passes = layout.coding.is_fp8() ? ceil_div(layout.inputs, widened_fp8_depth)
                              : widens               ? ceil_div(layout.inputs, widened_depth)
                                                     : schedule.blocking().passes(layout);
  const std::int64_t depth = round_up(ceil_div(layout.inputs, passes), layout.input_unit());
  alignas(64) float sums[max_block_rows * tile_width];
  alignas(64) std::byte widened[tile_panels * widened_panel_bytes];
  for (std::int64_t input = 0; input < layout.inputs; input += depth) {
    const bool last_pass = input + depth >= layout.inputs;
    const FetchRota rota(product.weights, last_pass ? next : block, last_pass ? 0 : input + depth, depth,
                         tiles);
    Tile tile = start_tile(product, schedule, block, input, std::min(depth, layout.inputs - input));
    if (widens) widen_codes<isa>(tile, product.pairs_steps, widened);
    if (layout.coding.is_fp8()) widen_fp8<isa>(tile, widened);
    for (std::int64_t index = 0; index < tiles; ++index) {
      const Range rows = even_part(block.rows.size(), tiles, index);
      const std::int64_t first_row = block.rows.begin + rows.begin;
      tile.rows = static_cast<int>(rows.size());
      tile.sums = passes == 1 ? sums : sums + rows.begin * tile_width;
      rota.assign(tile, tiles - 1 - index);
      if (last_pass) prefetch_outputs(product, block, first_row, tile.rows);
      run_tile<isa>(product, tile, first_row, input);
      if (last_pass) finish_rows<isa>(product, block, first_row, tile.rows, tile.sums);
      tile.lookahead = 0;
    }
  }
}

template <Isa isa>
void multiply_plain_block(const Product& product, const Schedule& schedule, std::int64_t task) {
  const Block block = schedule.block(task);
  if (block.panels == 0) return;
  const PackedLayout& layout = product.weights.layout;
  alignas(64) float sums[max_block_rows * tile_width];
  PlainBlock own{.rows = block.rows.size(),
                 .inputs = product.groups + block.rows.begin * layout.input_room(),
                 .sums = sums,
                 .is_streamed = is_streamed(product.rows, layout, isa),
                 .pairs_steps = product.pairs_steps,
                 .bypasses_cache = product.bypasses_cache};
  own.panel_count = locate_panels(product.weights, block, 0, own.panels);
  if (!own.is_streamed && task + 1 < schedule.tasks())
    locate_panels(product.weights, schedule.block(task + 1), 0, own.next_panels);
  const auto prefetch_from = [&](std::int64_t row) __attribute__((always_inline)) {
    prefetch_outputs(product, block, row,
                     static_cast<int>(std::min<std::int64_t>(tile_rows, block.rows.end - row)));
  };
  prefetch_from(block.rows.begin);
  multiply_plain(layout, own, isa, [&](Range rows) {
    prefetch_from(block.rows.begin + rows.end);
    finish_rows<isa>(product, block, block.rows.begin + rows.begin, static_cast<int>(rows.size()),
                     sums + rows.begin * tile_width);
  });
}

void quantize_rows(const Product& product, Isa isa, ThreadPool& pool) {
  const auto quantize = with_isa(isa, []<Isa chosen> { return &quantize_inputs<chosen>; });
  const std::int64_t groups = product.weights.layout.groups();
  const std::int64_t tasks = std::min(product.rows, ceil_div(product.rows * groups, groups_per_task));
  pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
    const Range rows = even_part(product.rows, tasks, task);
    for (std::int64_t row = rows.begin; row < rows.end; ++row)
      quantize(product.x + row * product.x_stride, product.weights,
               product.groups + row * product.weights.layout.input_room());
  });
}

void announce_next_weights(const Product& product, Isa isa, ThreadPool& pool, int thread) {
  if (product.next_weights.data == nullptr || !is_streamed(product.rows, product.next_weights.layout, isa))
    return;
  const Schedule next(product.rows, product.next_weights.layout, {}, pool.size(), isa);
  ThreadPool::Streams streams{};
  locate_panels(product.next_weights, next.block(next.first_task(thread, pool.size())), 0, streams.data());
  pool.read_ahead(thread, streams);
}

auto choose_task(const Product& product, Isa isa) {
  return with_isa(isa, [&]<Isa chosen> {
    if (product.weights.layout.coding.is_plain()) return &multiply_plain_block<chosen>;
    return is_streamed(product.rows, product.weights.layout, isa) ? &stream_block<chosen>
                                                                  : &multiply_block<chosen>;
  });
}

void multiply_slab(const Product& product, Isa isa, ThreadPool& pool) {
  if (product.weights.layout.quantized()) quantize_rows(product, isa, pool);
  const Schedule schedule(product.rows, product.weights.layout,
                          product.blocking.value_or(Blocking::untuned(product.rows, isa)), pool.size(), isa);
  const auto run_task = choose_task(product, isa);
  pool.run(schedule.tasks(), [&](std::int64_t task, int thread) {
    run_task(product, schedule, task);
    if (thread > 0 && task == schedule.first_task(thread, pool.size()))
      announce_next_weights(product, isa, pool, thread);
  });
}

}  // namespace

bool should_bypass_cache([[maybe_unused]] std::int64_t bytes, [[maybe_unused]] int threads) {
#ifdef __x86_64__
  // On Zen 5, decoding is 5% faster. Other processors may read more slowly with that hint.
  const bool is_zen_5 = __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
  // Its largest caches have 96 MiB for eight cores, and weights that fit there should stay.
  return is_zen_5 && bytes > (std::int64_t{96 + 12 * threads} << 20);
#else
  return false;
#endif
}

bool is_streamed(std::int64_t rows, const PackedLayout& layout, Isa isa) {
  if (!layout.quantized()) return rows <= tile_rows;
  // Short vectors are bound by arithmetic sooner, and then do better without the pieces.
  return rows <= (isa == Isa::avx512 ? max_streamed_rows : max_streamed_rows / 2);
}

bool should_pair_steps() {
#ifdef __x86_64__
  // Intel's processors add and multiply long vectors on the same two pipes.
  return __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

Product Product::slab(Range part) const {
  Product own = *this;
  own.rows = part.size();
  own.x += part.begin * x_stride;
  if (residual != nullptr) own.residual += part.begin * residual_stride;
  own.out += part.begin * out_stride;
  return own;
}

void multiply(const Product& product, Isa isa, ThreadPool& pool) {
  const std::int64_t slabs = ceil_div(product.rows, slab_rows);
  for (std::int64_t index = 0; index < slabs; ++index)
    multiply_slab(product.slab(even_part(product.rows, slabs, index)), isa, pool);
}

void multiply_alone(const Product& product, Isa isa) {
  const Schedule schedule(product.rows, product.weights.layout, isa);
  const auto run_task = choose_task(product, isa);
  for (std::int64_t task = 0; task < schedule.tasks(); ++task) run_task(product, schedule, task);
}

void multiply_together(std::span<const Product> products, Isa isa, ThreadPool& pool) {
  const PackedLayout& layout = products.front().weights.layout;
  const std::int64_t tasks_each = Schedule(1, layout, isa).tasks();
  pool.run(std::ssize(products) * tasks_each, [&](std::int64_t task, int /*thread*/) {
    const Product& product = products[task / tasks_each];
    choose_task(product, isa)(product, Schedule(product.rows, layout, isa), task % tasks_each);
  });
}

}  // namespace pestle::blas
