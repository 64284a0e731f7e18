// What the kernels for whole sequences share. Lanes run over queries, so a softmax never crosses lanes, and
// a query's bits do not depend on how many lanes there are.
#pragma once

#include <cstdint>

#include "blas/dense/transposed_load.hpp"
#include "blas/kernels/tile_shapes.hpp"
#include "cpu/full_attention_kernel.hpp"
#include "cpu/kernels/block_softmax.hpp"

namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE {

constexpr std::int64_t smaller(std::int64_t a, std::int64_t b) { return a < b ? a : b; }
constexpr std::int64_t larger(std::int64_t a, std::int64_t b) { return a < b ? b : a; }

/// Writes a vector for each of a head's columns, `stride` apart, with a lane for each token from `first` on.
/// Lanes past the sequence's end repeat its last token. `adjust(values, column)` sees them on the way.
[[gnu::always_inline]] inline void transpose_tokens(const WholeHead& head, const HeadColumns& matrix,
                                                    std::int64_t first, const auto& adjust, float* staged,
                                                    float* to, std::int64_t stride) {
  const std::int64_t padded = padded_head(head.size);
  for (int lane = 0; lane < simd::lanes; ++lane) {
    const float* from = matrix.data + smaller(first + lane, head.tokens - 1) * matrix.stride;
    for (std::int64_t i = 0; i < head.size; i += simd::lanes)
      simd::store(staged + lane * padded + i, adjust(simd::load_first(from + i, head.size - i), i));
  }
  for (std::int64_t i = 0; i < head.size; i += 4) {
    Vec columns[4];
    blas::dense::load_columns(staged + i, padded, columns);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) simd::store(to + (i + j) * stride, columns[j]);
  }
}

/// A matrix that is read a value at a time, and so may as well be transposed.
struct Scalars {
  const float* data;
  std::int64_t row_stride;
  std::int64_t depth_stride;
};

/// `vecs` vectors of queries. Scratch matrices have a row of `width` lanes for each key, or for each of the
/// head's columns.
template <int vecs>
class QueryPanel {
 protected:
  static constexpr int width = vecs * simd::lanes;
  static constexpr int tile_rows = smaller(8, simd::accumulators / vecs);

  QueryPanel(const WholeHead& head, std::int64_t first, float* scratch)
      : head_(head),
        first_(first),
        count_(smaller(width, head.tokens - first)),
        queries_(scratch),
        sums_(queries_ + padded_head(head.size) * width),
        scores_(sums_ + padded_head(head.size) * width) {}

  static float* place(float* matrix, std::int64_t row, int v) {
    return matrix + row * width + v * simd::lanes;
  }

  /// For each row of `x`: sum = start(row, v); for each k in order, sum = add(sum, x[row][k], panel[k][v]);
  /// and then finish(row, v, sum). Whatever the numbers' type, they are moved as floats.
  template <int rows = tile_rows>
  [[gnu::always_inline]] static void multiply(Scalars x, Range all_rows, const float* panel,
                                              std::int64_t depth, const auto& start, const auto& add,
                                              const auto& finish) {
    for (; all_rows.size() >= rows; all_rows.begin += rows) {
      const float* column = x.data + all_rows.begin * x.row_stride;
      decltype(start(0, 0)) sums[rows][vecs];
      using Sum = std::remove_reference_t<decltype(sums[0][0])>;
#pragma GCC unroll 32
      for (int i = 0; i < rows * vecs; ++i)
        sums[i / vecs][i % vecs] = start(all_rows.begin + i / vecs, i % vecs);
      const float* line = panel;
      do {
        simd::outer_product(
            sums, [&](int row) { return Sum(simd::broadcast(column[row * x.row_stride])); },
            [&](int v) { return Sum(simd::load(line + v * simd::lanes)); }, add);
        column += x.depth_stride;
        line += width;
      } while (line < panel + depth * width);
#pragma GCC unroll 32
      for (int i = 0; i < rows * vecs; ++i)
        finish(all_rows.begin + i / vecs, i % vecs, sums[i / vecs][i % vecs]);
    }
    if constexpr (rows > 1)
      multiply<(rows > 4 ? 4 : rows / 2)>(x, all_rows, panel, depth, start, add, finish);
  }

  /// The keys that any of the queries sees.
  Range seen_keys() const {
    return {larger(0, first_ - head_.behind), smaller(head_.tokens, first_ + count_ + head_.ahead)};
  }

  void clear_sums() {
    for (std::int64_t i = 0; i < padded_head(head_.size) * width; i += simd::lanes)
      simd::store(sums_ + i, Vec{});
    for (Vec& largest : largest_) largest = simd::broadcast(-__FLT_MAX__);
  }

  /// Adds the biases to these keys' scores, and hides those that their query does not see.
  void adjust_scores(Range keys) const {
    if (head_.bias.table != nullptr) add_biases(keys);
    if (keys.begin >= first_ + count_ - 1 - head_.behind && keys.end - 1 <= first_ + head_.ahead) return;
    const auto behind = static_cast<float>(head_.behind);
    const auto ahead = static_cast<float>(head_.ahead);
    for (int v = 0; v < vecs; ++v) {
      Vec distances = static_cast<float>(keys.begin - first_ - v * simd::lanes) - simd::load(lane_numbers);
      for (std::int64_t key = 0; key < keys.size(); ++key, distances += 1.0F) {
        float* const scores = place(scores_, key, v);
        simd::store(scores, (distances <= ahead) & (distances >= -behind)
                                ? simd::load(scores)
                                : simd::broadcast(-__builtin_inff()));
      }
    }
  }

  /// Four chains hide the latency of a comparison.
  Vec largest_score(std::int64_t keys, int v) const {
    Vec largest[4];
    for (Vec& each : largest) each = simd::broadcast(-__FLT_MAX__);
    for (std::int64_t key = 0; key < keys; key += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        largest[i] = simd::max(largest[i], simd::load(place(scores_, smaller(key + i, keys - 1), v)));
    }
    return simd::max(simd::max(largest[0], largest[1]), simd::max(largest[2], largest[3]));
  }

  /// Divides the sums by their totals. `adjust(values, column)` sees them on the way out.
  [[gnu::always_inline]] void write_results(const auto& adjust) const {
    float inverses[width];
    for (int v = 0; v < vecs; ++v) simd::store(inverses + v * simd::lanes, 1.0F / totals_[v]);
    for (std::int64_t query = 0; query < count_; query += 4) {
      for (std::int64_t i = 0; i < head_.size; i += simd::lanes) {
        Vec rows[4];
        blas::dense::load_columns(sums_ + i * width + query, width, rows);
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) {
          if (query + j >= count_) break;
          simd::store_first(head_.out.data + (first_ + query + j) * head_.out.stride + i,
                            adjust(rows[j] * inverses[query + j], i), head_.size - i);
        }
      }
    }
  }

  const WholeHead head_;
  const std::int64_t first_;
  const std::int64_t count_;
  float* const queries_;
  float* const sums_;
  float* const scores_;
  Vec largest_[vecs];
  Vec totals_[vecs] = {};

 private:
  /// Each key's biases are those of the key before it, moved up a lane.
  void add_biases(Range keys) const {
    float line[key_block + width];
    for (std::int64_t i = 0; i < keys.size() + width; ++i)
      line[i] = head_.bias.at(0, keys.end - 1 - first_ - i);
    for (std::int64_t key = 0; key < keys.size(); ++key) {
      for (int v = 0; v < vecs; ++v) {
        float* const scores = place(scores_, key, v);
        simd::store(scores, simd::load(scores) + simd::load(line + keys.size() - 1 - key + v * simd::lanes));
      }
    }
  }
};

/// Covers the `query_panel` queries from `first` on with calls of `attend<vecs>(first)`.
[[gnu::always_inline]] inline void cover_panel(const WholeHead& head, std::int64_t first,
                                               const auto& attend) {
  constexpr int most_vecs = simd::accumulators >= 24 && simd::lanes == 4 ? 4 : 2;
  for (const std::int64_t end = smaller(head.tokens, first + query_panel); first < end;
       first += most_vecs * simd::lanes) {
    if (end - first <= simd::lanes) return attend.template operator()<1>(first);
    attend.template operator()<most_vecs>(first);
  }
}

}  // namespace pestle::cpu::inline PESTLE_SIMD_NAMESPACE
