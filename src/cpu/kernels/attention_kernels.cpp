// Softmax blocks sit at fixed positions, are computed on their own, and merge in order, so a row's result
// does not depend on which rows or threads share the work.
#include "cpu/attention_kernels.hpp"

#include <algorithm>
#include <numbers>

#include "cpu/kernels/block_softmax.hpp"
#include "cpu/kernels/byte_softmax.hpp"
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
        spare_parts_(scratch + max_query_rows * stride_),
        tile_parts_(spare_parts_ + query_tile * stride_) {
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

  static constexpr bool quantized = std::is_same_v<Number, ByteTerms>;
  /// The terms of a sum that one number of a panel holds.
  static constexpr int terms = quantized ? simd::lane_terms : 1;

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
    if constexpr (quantized) {
      attend_with_bytes(pages, parts);
    } else {
      score_keys(pages, coarse, scores_[0]);
      weigh(pages, parts);
      sum_values(pages, parts);
    }
  }

  void load_query(int row) {
    if (row + query_tile < count_)
      prefetch_head<false>(layout_, head_of(work_, work_.queries, first_row_ + row + query_tile));
    const float factor = work_.scale * std::numbers::log2e_v<float> / gain_of(layout_);
    float* const query = queries_ + row * stride_;
    copy_head(layout_, head_of(work_, work_.queries, first_row_ + row), factor,
              quantized ? spare_parts_ : query);
    if constexpr (quantized) {
      rotate(spare_parts_, size_);
      const ByteScale scale(Peak(spare_parts_, size_));
      query_scales_[row] = scale.way_back;
      std::fill_n(query, 2 * digit_words(), 0.0F);
      for (const Digit digit : {coarse, fine}) {
        float* const words = query + digit * digit_words();
        store_digits<Term>(spare_parts_, size_, scale, digit, 0, words);
        query_starts_[digit][row] = start_for(words, digit_words());
      }
    }
  }

  /// The room that each of a query's two rows of digits has.
  std::int64_t digit_words() const { return round_up(size_ / terms, simd::logical_lanes); }

  /// A sequence's first and latest tokens often hold nearly all the weight, beside which one byte would lose
  /// the rest. So their blocks get the fine bytes too.
  bool is_near(int row) const {
    return block_ == 0 || seen_[tile_ + row].end < (block_ + 1) * softmax_block + page_tokens;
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

  void score_keys(const BlockPages& pages, Digit digit, float* scores) {
    const int tokens = visible_[rows_ - 1];
    for (int token = 0; token < tokens; token += page_tokens) {
      multiply<Number>({.x = queries_ + tile_ * stride_ + digit * digit_words(),
                        .x_stride = stride_,
                        .starts = query_starts_[digit] + tile_,
                        .rows = rows_,
                        .pages = pages.keys + token / page_tokens,
                        .page_depth = size_ / terms,
                        .depth = size_ / terms,
                        .panels = ceil_div(std::min(page_tokens, tokens - token), panel_width),
                        .sums = scores + token,
                        .sums_stride = scores_stride},
                       ahead_);
    }
  }

  [[gnu::noinline]] void add_bias(const BlockPages& pages, int row) {
    const std::int64_t head = (first_row_ + tile_ + row) % work_.group;
    const std::int64_t first_distance = pages.start - (seen_[tile_ + row].end - 1);
    for (int token = 0; token < visible_[row]; ++token)
      scores_[row][token] += work_.bias.at(head, first_distance + token);
  }

  void weigh(const BlockPages& pages, float* parts) {
    float largest[query_tile];
    for (int row = 0; row < rows_; ++row) {
      if (work_.bias.table != nullptr) add_bias(pages, row);
      // Weights of exactly zero change no sum, so it does not matter where the tile's pages start.
      std::fill_n(scores_[row], pages.tokens_before(seen_[tile_ + row].begin), -__builtin_inff());
      largest[row] = mask_scores(scores_[row], visible_[row]);
    }
    for (int row = 0; row < rows_; ++row) {
      const float total = weigh_scores(scores_[row], visible_[row], largest[row]);
      softmax_of(parts + row * stride_, size_) = {largest[row], total};
    }
  }

  void multiply_values(const BlockPages& pages, int tokens, const float* weights, const std::int32_t* starts,
                       float* parts) {
    multiply<Number>({.x = weights,
                      .x_stride = scores_stride,
                      .starts = starts,
                      .rows = rows_,
                      .pages = pages.values,
                      .page_depth = page_tokens / terms,
                      .depth = tokens / terms,
                      .panels = size_ / panel_width,
                      .sums = parts,
                      .sums_stride = stride_},
                     ahead_);
  }

  /// Each stage takes all the rows, so that their waits overlap.
  void attend_with_bytes(const BlockPages& pages, float* parts) {
    const int tokens = static_cast<int>(round_up(visible_[rows_ - 1], page_tokens));
    const ByteSoftmax softmax(pages, layout_.panels_bytes(), tokens);
    const auto seen_by = [&](int row) {
      return Range{seen_[tile_ + row].begin - pages.start, visible_[row]};
    };
    // A later row is never the nearer.
    const bool is_any_near = is_near(0);
    const bool needs_coarse = !fine_stands_alone || !is_near(rows_ - 1);
    const bool has_fine_queries = size_ <= most_fine_terms;
    if (needs_coarse || !has_fine_queries) score_keys(pages, coarse, scores_[0]);
    if (is_any_near && has_fine_queries) score_keys(pages, fine, fine_scores_[0]);
    for (int row = 0; row < rows_; ++row) {
      softmax_of(parts + row * stride_, size_).largest =
          softmax.score(scores_[row], is_near(row) && has_fine_queries ? fine_scores_[row] : nullptr,
                        query_scales_[tile_ + row], seen_by(row));
      if (work_.bias.table == nullptr) continue;
      add_bias(pages, row);
      softmax_of(parts + row * stride_, size_).largest = simd::maximum(scores_[row], tokens);
    }
    ByteScale scales[query_tile];
    for (int row = 0; row < rows_; ++row)
      scales[row] = softmax.weigh(scores_[row], softmax_of(parts + row * stride_, size_), seen_by(row));

    const auto sum_digit = [&]<Digit digit>(float* sums) {
      std::int32_t starts[query_tile];
      for (int row = 0; row < rows_; ++row)
        store_page_digits(scores_[row], tokens, scales[row], digit, fine_scores_[row]);
      for (int row = 0; row < rows_; ++row) starts[row] = start_for(fine_scores_[row], tokens / terms);
      multiply_values(pages, tokens, fine_scores_[0], starts, sums);
    };
    if (needs_coarse) sum_digit.template operator()<coarse>(parts);
    if (is_any_near) sum_digit.template operator()<fine>(spare_parts_);
    for (int row = 0; row < rows_; ++row) {
      const bool has_fine_sums = is_near(row);
      const float scale = scales[row].way_back * (has_fine_sums ? 1 / fine_units : 1);
      for (std::int64_t at = row * stride_; at < row * stride_ + size_; at += simd::lanes) {
        const Vec sums = simd::load(parts + at);
        simd::store(parts + at,
                    (has_fine_sums ? with_fine(sums, simd::load(spare_parts_ + at)) : sums) * scale);
      }
    }
  }

  /// Each row takes its last few tokens alone. A weight of zero would not hide a later token that holds NaN.
  void sum_values(const BlockPages& pages, float* parts) {
    constexpr int step = Arithmetic<Number>::depth_step;
    const int shared = visible_[0] / step * step;
    multiply_values(pages, shared, scores_[0], nullptr, parts);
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
  float* const spare_parts_;
  float* const tile_parts_;
  Range seen_[max_query_rows];
  int loaded_ = 0;  // Queries.
  bool takes_all_blocks_ = false;
  Prefetcher ahead_;

  // The tile in hand.
  std::int64_t block_ = 0;
  int end_ = 0;   // Of the rows that see the block.
  int tile_ = 0;  // Its first row.
  int rows_ = 0;
  int visible_[query_tile];
  alignas(64) float scores_[query_tile][scores_stride];

  // In q8.
  float query_scales_[max_query_rows];
  std::int32_t query_starts_[2][max_query_rows];
  /// Later it holds the weights' digits.
  alignas(64) float fine_scores_[quantized ? query_tile : 1][scores_stride];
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
  Softmax& softmax = softmax_of(part, layout.size());
  if (work.sinks != nullptr) {
    const float sink = work.sinks[row % work.group] * std::numbers::log2e_v<float>;
    softmax.total =
        total_with_sink(simd::broadcast(softmax.largest), simd::broadcast(softmax.total), sink)[0];
  }
  const float factor = 1 / (softmax.total * gain_of(layout));
  float* const out = head_of(work, work.out, row);
  for (std::int64_t i = 0; i < layout.head_size; i += simd::lanes)
    simd::store_first(out + i, simd::load(part + i) * factor, layout.head_size - i);
}

template struct AttentionKernels<simd::isa>;

}  // namespace pestle::cpu
