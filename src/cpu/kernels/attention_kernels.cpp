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

int tokens_in_block(std::int64_t tokens, std::int64_t block) {
  return static_cast<int>(std::clamp<std::int64_t>(tokens - block * softmax_block, 0, softmax_block));
}

Softmax& softmax_of(float* part, std::int64_t size) { return *reinterpret_cast<Softmax*>(part + size); }

/// How much larger q8's rotation makes scores and results.
float gain_of(const HeadLayout& layout) {
  return layout.quantized() ? static_cast<float>(rotation_length(layout.size())) : 1;
}

float* head_of(const HeadWork& work, const TokenRows& matrix, std::int64_t row) {
  return matrix[row / work.group] + row % work.group * work.cache.layout.head_size;
}

/// Where a block's keys and values are, as far as the first `tokens` of the sequence reach.
struct BlockPages {
  BlockPages(const HeadCache& cache, std::int64_t block, std::int64_t tokens)
      : count(static_cast<int>(ceil_div(tokens_in_block(tokens, block), page_tokens))) {
    for (int page = 0; page < count; ++page) {
      keys[page] = cache.keys(block * block_pages + page);
      values[page] = cache.values(block * block_pages + page);
    }
  }

  int count;
  const std::byte* keys[block_pages];
  const std::byte* values[block_pages];
};

/// Some rows of one head, which go through blocks a tile at a time.
template <class Number>
class QueryRows {
 public:
  QueryRows(const HeadWork& work, Range rows, float* scratch)
      : work_(work),
        layout_(work.cache.layout),
        size_(layout_.size()),
        stride_(part_floats(layout_)),
        count_(static_cast<int>(rows.size())),
        queries_(scratch),
        tile_parts_(scratch + max_query_rows * stride_) {
    const float factor = work.scale * std::numbers::log2e_v<float> / gain_of(layout_);
    for (int row = 0; row < count_; ++row) {
      seen_[row] = work.tokens_seen_by(rows.begin + row);
      copy_head(layout_, head_of(work, work.queries, rows.begin + row), factor, queries_ + row * stride_);
      if constexpr (quantized) rotate(queries_ + row * stride_, size_);
    }
  }

  /// Writes the block's parts to `parts`, or merges them with those there.
  void attend(std::int64_t block, float* parts, bool merges) {
    const BlockPages pages(work_.cache, block, seen_[count_ - 1]);
    const BlockPages next = pages_after(block);
    int first = 0;
    while (first < count_ && tokens_in_block(seen_[first], block) == 0) ++first;
    ahead_.aim(pages.values, pages.count, layout_.half_bytes());
    for (int tiles = static_cast<int>(ceil_div(count_ - first, query_tile)); tiles > 0; --tiles) {
      rows_ = (count_ - first) / tiles;
      for (int row = 0; row < rows_; ++row) visible_[row] = tokens_in_block(seen_[first + row], block);
      float* const to = merges ? tile_parts_ : parts + first * stride_;
      score_keys(queries_ + first * stride_, pages);
      weigh(pages, to);
      if (tiles == 1) ahead_.aim(next.keys, next.count, layout_.half_bytes());
      sum_values(pages, to);
      for (int row = 0; merges && row < rows_; ++row)
        AttentionKernels<simd::isa>::merge(layout_, parts + (first + row) * stride_, to + row * stride_);
      first += rows_;
    }
  }

 private:
  static constexpr bool quantized = std::is_same_v<Number, std::int8_t>;

  /// What this thread is likely to read after `block`.
  BlockPages pages_after(std::int64_t block) const {
    const std::int64_t tokens = seen_[count_ - 1];
    if (tokens > (block + 1) * softmax_block || !work_.next_head_follows)
      return {work_.cache, block + 1, tokens};
    HeadCache next_head = work_.cache;
    next_head.first_page += layout_.bytes();
    return {next_head, 0, tokens};
  }

  void score_keys(const float* queries, const BlockPages& pages) {
    const int tokens = visible_[rows_ - 1];
    for (int token = 0; token < tokens; token += page_tokens) {
      multiply<Number>({.x = queries,
                        .x_stride = stride_,
                        .rows = rows_,
                        .pages = pages.keys + token / page_tokens,
                        .page_depth = size_,
                        .depth = size_,
                        .panels = ceil_div(std::min(page_tokens, tokens - token), panel_width),
                        .sums = scores_[0] + token,
                        .sums_stride = scores_stride},
                       ahead_);
    }
  }

  /// Multiplies the scores or weights by their tokens' scales.
  void apply_scales(const std::byte* const* pages) {
    const int tokens = static_cast<int>(round_up(visible_[rows_ - 1], panel_width));
    for (int token = 0; token < tokens; token += simd::lanes) {
      const auto* scales = reinterpret_cast<const float*>(pages[token / page_tokens] + page_tokens * size_);
      const Vec scale = simd::load(scales + token % page_tokens);
      for (int row = 0; row < rows_; ++row)
        simd::store(scores_[row] + token, simd::load(scores_[row] + token) * scale);
    }
  }

  void weigh(const BlockPages& pages, float* parts) {
    if constexpr (quantized) apply_scales(pages.keys);
    float largest[query_tile];
    for (int row = 0; row < rows_; ++row) largest[row] = mask_scores(scores_[row], visible_[row]);
    for (int row = 0; row < rows_; ++row) {
      const float total = weigh_scores(scores_[row], visible_[row], largest[row]);
      softmax_of(parts + row * stride_, size_) = {largest[row], total};
    }
    if constexpr (quantized) apply_scales(pages.values);
  }

  /// Each row takes its last few tokens alone. A weight of zero would not hide a later token that holds NaN.
  void sum_values(const BlockPages& pages, float* parts) {
    const int shared = visible_[0] / depth_step * depth_step;
    multiply<Number>({.x = scores_[0],
                      .x_stride = scores_stride,
                      .rows = rows_,
                      .pages = pages.values,
                      .page_depth = page_tokens,
                      .depth = shared,
                      .panels = size_ / panel_width,
                      .sums = parts,
                      .sums_stride = stride_},
                     ahead_);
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
  const int count_;
  float* const queries_;
  float* const tile_parts_;
  std::int64_t seen_[max_query_rows];
  Prefetcher ahead_;

  // The tile in hand.
  int rows_ = 0;
  int visible_[query_tile];
  alignas(64) float scores_[query_tile][scores_stride];
};

}  // namespace

template <Isa isa>
void AttentionKernels<isa>::store(const HeadWork& work, Range positions, float* scratch) {
  with_number_type(work.cache.layout.type, [&]<class Number> {
    for (std::int64_t position = positions.begin; position < positions.end; ++position) {
      const std::int64_t token = position - work.first_position;
      store_token<Number>(work.cache, position, work.keys[token], work.values[token], scratch);
    }
  });
}

template <Isa isa>
void AttentionKernels<isa>::attend(const HeadWork& work, Range rows, float* scratch) {
  const std::int64_t stride = part_floats(work.cache.layout);
  float* const parts = scratch + (max_query_rows + query_tile) * stride;
  const std::int64_t blocks = ceil_div(work.tokens_seen_by(rows.end - 1), softmax_block);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const float* out = head_of(work, work.out, row);
    for (std::int64_t i = 0; i < work.cache.layout.head_size; i += 16) __builtin_prefetch(out + i, 1);
  }
  with_number_type(work.cache.layout.type, [&]<class Number> {
    QueryRows<Number> queries(work, rows, scratch);
    for (std::int64_t block = 0; block < blocks; ++block) queries.attend(block, parts, block > 0);
  });
  for (std::int64_t row = 0; row < rows.size(); ++row) finish(work, rows.begin + row, parts + row * stride);
}

template <Isa isa>
void AttentionKernels<isa>::attend_block(const HeadWork& work, Range rows, std::int64_t block, float* parts,
                                         float* scratch) {
  with_number_type(work.cache.layout.type,
                   [&]<class Number> { QueryRows<Number>(work, rows, scratch).attend(block, parts, false); });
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
