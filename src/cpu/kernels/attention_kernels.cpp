// Softmax blocks sit at fixed positions, are computed on their own, and merge in order, so a row's result
// does not depend on which rows or threads share the work.
#include "cpu/attention_kernels.hpp"

#include <algorithm>
#include <numbers>

#include "cpu/kernels/block_softmax.hpp"
#include "cpu/kernels/cache_product.hpp"
#include "cpu/kernels/cache_rows.hpp"

namespace pestle::cpu {
namespace {

using blas::panel_width;
using device::page_tokens;

/// An odd number of cache lines, so that the rows of scores fall in different L1 sets.
constexpr int scores_stride = softmax_block + 16;

Softmax& softmax_of(float* part, std::int64_t size) { return *reinterpret_cast<Softmax*>(part + size); }

/// How much larger q8's rotation makes scores and results.
float gain_of(const HeadLayout& layout) {
  return layout.quantized() ? static_cast<float>(rotation_length(layout.size())) : 1;
}

float* head_of(const HeadWork& work, const TokenRows& matrix, std::int64_t row) {
  return matrix[row / work.group] + row % work.group * work.cache.layout.head_size;
}

/// A head's rows are too short and too far apart for the processor to foresee.
template <bool for_writing>
[[gnu::always_inline]] inline void prefetch_head(const HeadLayout& layout, const float* head) {
  for (std::int64_t i = 0; i < layout.head_size; i += 16) __builtin_prefetch(head + i, for_writing);
}

/// Some rows of one head, which go through blocks a tile at a time.
template <class Number>
class QueryRows {
 public:
  QueryRows(const HeadWork& work, Range rows, float* scratch)
      : work_(work),
        layout_(work.cache.layout),
        size_(layout_.size()),
        stride_(part_floats(layout_)),
        first_row_(rows.begin),
        count_(static_cast<int>(rows.size())),
        queries_(scratch),
        tile_parts_(scratch + max_query_rows * stride_) {
    for (int row = 0; row < count_; ++row)
      seen_[row] = {work.tokens_hidden_from(first_row_ + row), work.tokens_seen_by(first_row_ + row)};
  }

  void attend_block(std::int64_t block, float* parts) {
    for_tiles(block, [&](const BlockPages& pages) { attend_tile(pages, parts + tile_ * stride_); });
  }

  /// Queries are read and results written a tile at a time, so that their cache misses overlap with products.
  void attend_all() {
    takes_all_blocks_ = true;
    float* const parts = tile_parts_ + query_tile * stride_;
    for (std::int64_t block = first_block(); block * softmax_block < wanted().end; ++block) {
      const auto starts_here = [&](int row) { return seen_[row].begin >= block * softmax_block; };
      const auto ends_here = [&](int row) { return seen_[row].end <= (block + 1) * softmax_block; };
      for_tiles(block, [&](const BlockPages& pages) {
        for (int row = tile_; row < tile_ + rows_ && ends_here(row); ++row)
          prefetch_head<true>(layout_, head_of(work_, work_.out, first_row_ + row));
        const bool in_place = starts_here(tile_);
        attend_tile(pages, in_place ? parts + tile_ * stride_ : tile_parts_);
        for (int row = tile_; row < tile_ + rows_; ++row) {
          const float* const part = tile_parts_ + (row - tile_) * stride_;
          if (!starts_here(row)) {
            Kernels::merge(layout_, parts + row * stride_, part);
          } else if (!in_place) {
            std::copy_n(part, stride_, parts + row * stride_);
          }
          if (ends_here(row)) Kernels::finish(work_, first_row_ + row, parts + row * stride_);
        }
      });
    }
  }

 private:
  using Kernels = AttentionKernels<simd::isa>;

  static constexpr bool quantized = std::is_same_v<Number, BytePair>;
  /// The terms of a sum that one number of a panel holds.
  static constexpr int terms = quantized ? 2 : 1;

  Range wanted() const { return {seen_[0].begin, seen_[count_ - 1].end}; }
  std::int64_t first_block() const { return seen_[0].begin / softmax_block; }

  /// Cuts the rows that see the block into even tiles, and calls `action` with each in hand.
  template <class Action>
  void for_tiles(std::int64_t block, const Action& action) {
    const BlockPages pages(work_.cache, block, wanted());
    ahead_.clear();
    ahead_.add_values(layout_, pages);
    block_ = block;
    tile_ = 0;
    while (tile_ < count_ && seen_[tile_].end <= block * softmax_block) ++tile_;
    end_ = count_;
    while (end_ > tile_ && seen_[end_ - 1].begin >= (block + 1) * softmax_block) --end_;
    for (int tiles = static_cast<int>(ceil_div(end_ - tile_, query_tile)); tiles > 0; --tiles) {
      rows_ = (end_ - tile_) / tiles;
      for (int row = 0; row < rows_; ++row) visible_[row] = pages.tokens_before(seen_[tile_ + row].end);
      action(pages);
      tile_ += rows_;
    }
  }

  void attend_tile(const BlockPages& pages, float* parts) {
    while (loaded_ < tile_ + rows_) load_query(loaded_++);
    if (tile_ + rows_ == end_) ahead_.add_keys(layout_, next_pages());
    score_keys(pages);
    weigh(pages, parts);
    if constexpr (quantized) {
      sum_byte_values(pages, parts);
    } else {
      sum_values(pages, parts);
    }
  }

  void load_query(int row) {
    if (row + query_tile < count_)
      prefetch_head<false>(layout_, head_of(work_, work_.queries, first_row_ + row + query_tile));
    const float factor = work_.scale * std::numbers::log2e_v<float> / gain_of(layout_);
    copy_head(layout_, head_of(work_, work_.queries, first_row_ + row), factor, queries_ + row * stride_);
    if constexpr (quantized) {
      rotate(queries_ + row * stride_, size_);
      query_scales_[row] = round_for_bytes(queries_ + row * stride_, size_);
    }
  }

  /// What this thread is likely to read after the block in hand.
  BlockPages next_pages() const {
    if (takes_all_blocks_ && wanted().end > (block_ + 1) * softmax_block)
      return {work_.cache, block_ + 1, wanted()};
    HeadCache next = work_.cache;
    next.first_frame += work_.next_head * layout_.bytes();
    if (work_.next_head <= 0) return {next, block_ + 1, wanted()};
    return {next, takes_all_blocks_ ? first_block() : block_, wanted()};
  }

  void score_keys(const BlockPages& pages) {
    const int tokens = visible_[rows_ - 1];
    for (int token = 0; token < tokens; token += page_tokens) {
      multiply<Number>({.x = queries_ + tile_ * stride_,
                        .x_stride = stride_,
                        .rows = rows_,
                        .pages = pages.keys + token / page_tokens,
                        .page_depth = size_ / terms,
                        .depth = size_ / terms,
                        .panels = ceil_div(std::min(page_tokens, tokens - token), panel_width),
                        .sums = scores_[0] + token,
                        .sums_stride = scores_stride},
                       ahead_);
    }
  }

  /// Multiplies a row's scores or weights by their tokens' scales, and by `factor`.
  void apply_scales(int row, const std::byte* const* pages, float factor) {
    for (int first = 0; first < visible_[row]; first += page_tokens) {
      const auto* scales = reinterpret_cast<const float*>(*pages++ + page_tokens * size_);
      float* const scores = scores_[row] + first;
      const int count = std::min(page_tokens, visible_[row] - first);
      for (int i = 0; i < count; i += simd::lanes)
        simd::store(scores + i, simd::load(scores + i) * (simd::load(scales + i) * factor));
    }
  }

  void weigh(const BlockPages& pages, float* parts) {
    float largest[query_tile];
    for (int row = 0; row < rows_; ++row) {
      if constexpr (quantized) apply_scales(row, pages.keys, query_scales_[tile_ + row]);
      // Weights of exactly zero change no sum, so it does not matter where the tile's pages start.
      std::fill_n(scores_[row], pages.tokens_before(seen_[tile_ + row].begin), -__builtin_inff());
      largest[row] = mask_scores(scores_[row], visible_[row]);
    }
    for (int row = 0; row < rows_; ++row) {
      const float total = weigh_scores(scores_[row], visible_[row], largest[row]);
      softmax_of(parts + row * stride_, size_) = {largest[row], total};
    }
  }

  void multiply_values(const BlockPages& pages, int tokens, float* parts) {
    multiply<Number>({.x = scores_[0],
                      .x_stride = scores_stride,
                      .rows = rows_,
                      .pages = pages.values,
                      .page_depth = page_tokens / terms,
                      .depth = tokens / terms,
                      .panels = size_ / panel_width,
                      .sums = parts,
                      .sums_stride = stride_},
                     ahead_);
  }

  void sum_byte_values(const BlockPages& pages, float* parts) {
    const int tokens = static_cast<int>(round_up(visible_[rows_ - 1], panel_width));
    float scales[query_tile];
    for (int row = 0; row < rows_; ++row) {
      apply_scales(row, pages.values, 1);
      std::fill(scores_[row] + visible_[row], scores_[row] + tokens, 0.0F);
      scales[row] = round_for_bytes(scores_[row], tokens);
    }
    multiply_values(pages, tokens, parts);
    for (int row = 0; row < rows_; ++row) {
      float* const sums = parts + row * stride_;
      for (std::int64_t i = 0; i < size_; i += simd::lanes)
        simd::store(sums + i, simd::load(sums + i) * scales[row]);
    }
  }

  /// Each row takes its last few tokens alone. A weight of zero would not hide a later token that holds NaN.
  void sum_values(const BlockPages& pages, float* parts) {
    constexpr int step = Arithmetic<Number>::depth_step;
    const int shared = visible_[0] / step * step;
    multiply_values(pages, shared, parts);
    for (int row = 0; row < rows_; ++row) {
      for (int token = shared; token < visible_[row]; ++token) {
        const auto* page = reinterpret_cast<const Number*>(pages.values[token / page_tokens]);
        add_value(scores_[row][token], page + token % page_tokens * panel_width, parts + row * stride_);
      }
    }
  }

  void add_value(float weight, const Number* value, float* sums) const {
    for (const float* end = sums + size_; sums < end; value += page_tokens * panel_width) {
      for (int i = 0; i < panel_width; i += simd::lanes, sums += simd::lanes)
        simd::store(sums, simd::fma(simd::broadcast(weight), simd::load(value + i), simd::load(sums)));
    }
  }

  const HeadWork& work_;
  const HeadLayout layout_;
  const std::int64_t size_;
  const std::int64_t stride_;  // Of queries and of parts.
  const std::int64_t first_row_;
  const int count_;
  float* const queries_;
  float* const tile_parts_;
  Range seen_[max_query_rows];
  float query_scales_[max_query_rows];  // In q8.
  int loaded_ = 0;                      // Queries.
  bool takes_all_blocks_ = false;
  Prefetcher ahead_;

  // The tile in hand.
  std::int64_t block_ = 0;
  int end_ = 0;   // Of the rows that see the block.
  int tile_ = 0;  // Its first row.
  int rows_ = 0;
  int visible_[query_tile];
  alignas(64) float scores_[query_tile][scores_stride];
};

}  // namespace

template <Isa isa>
void AttentionKernels<isa>::store(const HeadWork& work, Range positions, float* scratch) {
  constexpr int tokens_ahead = 4;
  with_number_type(work.cache.layout.type, [&]<class Number> {
    for (std::int64_t position = positions.begin; position < positions.end; ++position) {
      const std::int64_t token = position - work.first_position;
      if (position + tokens_ahead < positions.end) {
        prefetch_head<false>(work.cache.layout, work.keys[token + tokens_ahead]);
        prefetch_head<false>(work.cache.layout, work.values[token + tokens_ahead]);
      }
      store_token<Number>(work.cache, position, work.keys[token], work.values[token], scratch);
    }
  });
}

template <Isa isa>
void AttentionKernels<isa>::attend(const HeadWork& work, Range rows, float* scratch) {
  with_number_type(work.cache.layout.type,
                   [&]<class Number> { QueryRows<Number>(work, rows, scratch).attend_all(); });
}

template <Isa isa>
void AttentionKernels<isa>::attend_block(const HeadWork& work, Range rows, std::int64_t block, float* parts,
                                         float* scratch) {
  with_number_type(work.cache.layout.type,
                   [&]<class Number> { QueryRows<Number>(work, rows, scratch).attend_block(block, parts); });
}

template <Isa isa>
void AttentionKernels<isa>::merge(const HeadLayout& layout, float* so_far, const float* part) {
  const std::int64_t size = layout.size();
  merge_softmax(softmax_of(so_far, size), so_far, *reinterpret_cast<const Softmax*>(part + size), part, size);
}

template <Isa isa>
void AttentionKernels<isa>::finish(const HeadWork& work, std::int64_t row, float* part) {
  const HeadLayout layout = work.cache.layout;
  if (layout.quantized()) rotate(part, layout.size());
  const float factor = 1 / (softmax_of(part, layout.size()).total * gain_of(layout));
  float* const out = head_of(work, work.out, row);
  for (std::int64_t i = 0; i < layout.head_size; i += simd::lanes)
    simd::store_first(out + i, simd::load(part + i) * factor, layout.head_size - i);
}

template struct AttentionKernels<simd::isa>;

}  // namespace pestle::cpu
