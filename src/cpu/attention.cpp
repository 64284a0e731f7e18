// Tiled attention over pages. The query heads that share a key head are rows of one small matrix product.
//
// Softmax blocks sit at fixed positions, are computed on their own, and merge in order, so a token's result
// does not depend on which other tokens share its step.
#include "cpu/attention.hpp"

#include <algorithm>
#include <span>

#include "blas/tile.hpp"
#include "cpu/head_cache.hpp"
#include "cpu/row_kernels.hpp"
#include "cpu/softmax_kernels.hpp"

namespace pestle::cpu {
namespace {

using blas::panel_width;
using blas::tile_rows;
using device::page_tokens;
using device::Segment;

/// Part of the numerical definition: another size would round differently.
constexpr int softmax_block = 4 * page_tokens;
/// Rows that reuse one block of keys and values while it is in L2.
constexpr std::int64_t task_rows = 8 * tile_rows;
/// An odd number of cache lines, so that the rows of scores fall in different L1 sets.
constexpr int scores_stride = softmax_block + 16;

static_assert(page_tokens == blas::tile_width, "one tile scores one page");

/// One key head of one sequence. Row r is the query of token r / group, in head r % group of the key head's
/// group.
struct HeadWork {
  const device::Attention& attention;
  const device::Operand& out;
  const Context& context;
  Segment segment;
  std::int64_t head;

  std::int64_t group() const { return attention.queries.columns / attention.keys.columns; }
  std::int64_t rows() const { return segment.tokens * group(); }
  std::int64_t tokens_seen_by(std::int64_t row) const { return segment.first_position + row / group() + 1; }

  float* place(const device::Operand& operand, std::int64_t row) const {
    return context.row(operand, segment.first_token + row / group()) +
           (head * group() + row % group()) * attention.cache.head_size;
  }

  HeadCache cache() const {
    const device::LayerCache& layer = attention.cache;
    const HeadLayout layout{layer.type, layer.head_size};
    return {layout, context.buffer(device::Space::cache) + layer.offset + head * layout.bytes(),
            layer.page_bytes, context.row<std::int32_t>(attention.paging.page_table, segment.first_page)};
  }

  void store_keys_and_values() const {
    const HeadCache head_cache = cache();
    const std::int64_t column = head * attention.cache.head_size;
    for (int token = 0; token < segment.tokens; ++token) {
      const std::int64_t row = segment.first_token + token;
      head_cache.store(segment.first_position + token, context.row(attention.keys, row) + column,
                       context.row(attention.values, row) + column);
    }
  }
};

/// Up to `task_rows` rows of one head, from queries to results.
template <Isa isa>
class RowBlock {
 public:
  RowBlock(const HeadWork& work, Range rows, float* scratch)
      : work_(work),
        rows_(rows),
        cache_(work.cache()),
        size_(cache_.layout.padded_size()),
        last_page_((work.tokens_seen_by(rows.end - 1) - 1) / page_tokens),
        queries_(scratch),
        sums_(queries_ + task_rows * size_),
        block_sums_(sums_ + task_rows * size_) {}

  void run() {
    const std::int64_t head_size = cache_.layout.head_size;
    for (std::int64_t row = 0; row < rows_.size(); ++row) {
      const RowView query{work_.place(work_.attention.queries, rows_.begin + row), head_size};
      apply_to_row<isa>(ir::Op::multiply, Activation::none, query, {&work_.attention.scale, 1},
                        queries_ + row * size_);
    }
    const std::int64_t tiles = ceil_div(rows_.size(), tile_rows);
    for (std::int64_t start = 0; start <= last_page_ * page_tokens; start += softmax_block) {
      for (std::int64_t tile = 0; tile < tiles; ++tile) attend(even_part(rows_.size(), tiles, tile), start);
    }
    for (std::int64_t row = 0; row < rows_.size(); ++row) {
      apply_to_row<isa>(ir::Op::divide, Activation::none, {sums_ + row * size_, head_size},
                        {&parts_[row].total, 1}, work_.place(work_.out, rows_.begin + row));
    }
  }

 private:
  int visible(std::int64_t row, std::int64_t start) const {
    return static_cast<int>(
        std::min<std::int64_t>(softmax_block, work_.tokens_seen_by(rows_.begin + row) - start));
  }

  /// One tile of rows against the softmax block that begins at position `start`.
  void attend(Range tile, std::int64_t start) {
    while (tile.size() > 0 && visible(tile.begin, start) <= 0) ++tile.begin;
    if (tile.size() == 0) return;
    const int tokens = visible(tile.end - 1, start);
    score_keys(tile, start / page_tokens, tokens);
    SoftmaxPart parts[tile_rows];
    for (std::int64_t i = 0; i < tile.size(); ++i) {
      parts[i] = weigh_scores<isa>(scores_ + i * scores_stride, visible(tile.begin + i, start),
                                   static_cast<int>(round_up(tokens, 16)));
    }
    weigh_values(tile, start / page_tokens, tokens, start == 0 ? sums_ + tile.begin * size_ : block_sums_);
    for (std::int64_t i = 0; i < tile.size(); ++i) {
      if (start == 0) {
        parts_[tile.begin + i] = parts[i];
      } else {
        merge_parts<isa>(parts_[tile.begin + i], sums_ + (tile.begin + i) * size_, parts[i],
                         block_sums_ + i * size_, size_);
      }
    }
  }

  void score_keys(Range rows, std::int64_t first_page, int tokens) {
    blas::Tile tile{.x = queries_ + rows.begin * size_,
                    .x_stride = size_,
                    .rows = static_cast<int>(rows.size()),
                    .type = cache_.layout.type,
                    .depth = cache_.layout.head_size,
                    .sums_stride = scores_stride};
    for (int token = 0; token < tokens; token += page_tokens) {
      const std::int64_t page = first_page + token / page_tokens;
      const std::byte* keys = cache_.keys(page);
      tile.panel_count = static_cast<int>(ceil_div(std::min(page_tokens, tokens - token), panel_width));
      for (int p = 0; p < tile.panel_count; ++p) tile.panels[p] = keys + p * cache_.layout.key_panel_bytes();
      // Pages are scattered and short, so each prefetches whatever is read after it.
      tile.lookahead =
          (token + page_tokens < tokens ? cache_.keys(page + 1) : cache_.values(first_page)) - keys;
      tile.sums = scores_ + token;
      blas::multiply_tile<isa>(tile);
    }
  }

  /// A row's weights are zero for the tokens that only later rows see, which leaves its sums as they are.
  void weigh_values(Range rows, std::int64_t first_page, int tokens, float* sums) {
    blas::Tile tile{.x_stride = scores_stride,
                    .rows = static_cast<int>(rows.size()),
                    .type = cache_.layout.type,
                    .sums_stride = size_};
    for (int token = 0; token < tokens; token += page_tokens) {
      const std::int64_t page = first_page + token / page_tokens;
      const std::byte* values = cache_.values(page);
      tile.x = scores_ + token;
      tile.depth = std::min(page_tokens, tokens - token);
      tile.resume = token > 0;
      tile.lookahead = (token + page_tokens < tokens ? cache_.values(page + 1)
                                                     : cache_.keys(std::min(page + 1, last_page_))) -
                       values;
      for (std::int64_t column = 0; column < size_; column += blas::tile_width) {
        tile.panel_count =
            static_cast<int>(std::min<std::int64_t>(blas::tile_width, size_ - column) / panel_width);
        for (int p = 0; p < tile.panel_count; ++p)
          tile.panels[p] = values + (column / panel_width + p) * cache_.layout.value_panel_bytes();
        tile.sums = sums + column;
        blas::multiply_tile<isa>(tile);
      }
    }
  }

  const HeadWork& work_;
  Range rows_;
  HeadCache cache_;
  std::int64_t size_;
  std::int64_t last_page_;
  float* queries_;
  float* sums_;
  float* block_sums_;
  SoftmaxPart parts_[task_rows];
  alignas(64) float scores_[tile_rows * scores_stride];
};

template <Isa isa>
void attend_rows(const HeadWork& work, Range rows, float* scratch) {
  RowBlock<isa>(work, rows, scratch).run();
}

}  // namespace

std::int64_t scratch_bytes(const device::Attention& attention) {
  return (2 * task_rows + tile_rows) * round_up(attention.cache.head_size, panel_width) * sizeof(float);
}

void run(const device::Attention& attention, const device::Operand& out, const Context& context) {
  const std::span<const Segment> segments(context.row<Segment>(attention.paging.segments),
                                          context.size.segments);
  const std::int64_t heads = attention.cache.heads;
  const auto work_of = [&](std::int64_t index) {
    return HeadWork{attention, out, context, segments[index / heads], index % heads};
  };
  const auto attend = with_isa(context.isa, []<Isa isa> { return &attend_rows<isa>; });

  std::int64_t most_blocks = 1;
  for (std::size_t i = 0; i < segments.size(); ++i)
    most_blocks = std::max(most_blocks, ceil_div(work_of(i * heads).rows(), task_rows));

  // A head of one block, as in decoding, is done at once; the blocks of longer ones wait for all their keys.
  context.pool.run(std::ssize(segments) * heads, [&](std::int64_t task, int thread) {
    const HeadWork work = work_of(task);
    work.store_keys_and_values();
    if (work.rows() <= task_rows) attend(work, {0, work.rows()}, context.scratch_of(thread));
  });
  if (most_blocks == 1) return;
  context.pool.run(std::ssize(segments) * heads * most_blocks, [&](std::int64_t task, int thread) {
    const HeadWork work = work_of(task / most_blocks);
    // The last rows see the most tokens; starting with them leaves short tasks for evening out the threads.
    const std::int64_t end = work.rows() - task % most_blocks * task_rows;
    if (work.rows() > task_rows && end > 0)
      attend(work, {std::max<std::int64_t>(0, end - task_rows), end}, context.scratch_of(thread));
  });
}

}  // namespace pestle::cpu
