// Lanes run over queries. Keys and values are then read where they lie, and a softmax never crosses lanes.
#include "cpu/full_attention_kernel.hpp"

#include <numbers>

#include "blas/dense/transposed_load.hpp"
#include "blas/kernels/tile_shapes.hpp"
#include "cpu/kernels/block_softmax.hpp"

namespace pestle::cpu {
namespace {

using simd::lanes;

constexpr std::int64_t smaller(std::int64_t a, std::int64_t b) { return a < b ? a : b; }
constexpr std::int64_t larger(std::int64_t a, std::int64_t b) { return a < b ? b : a; }

/// A matrix that is read a value at a time, and so may as well be transposed.
struct Scalars {
  const float* data;
  std::int64_t row_stride;
  std::int64_t depth_stride;
};

/// `vecs` vectors of queries. Scratch matrices have a row of `query_panel` lanes for each key, or for each of
/// the head's columns.
template <int vecs>
class Panel {
 public:
  Panel(const WholeHead& head, std::int64_t first, float* scratch)
      : head_(head),
        first_(first),
        count_(smaller(vecs * lanes, head.tokens - first)),
        padded_size_(round_up(head.size, query_panel)),
        queries_(scratch),
        sums_(queries_ + padded_size_ * query_panel),
        scores_(sums_ + padded_size_ * query_panel) {}

  void attend() {
    read_queries();
    prefetch_next_head();
    for (std::int64_t i = 0; i < padded_size_ * query_panel; i += lanes) simd::store(sums_ + i, Vec{});
    for (Vec& largest : largest_) largest = simd::broadcast(-__FLT_MAX__);
    const std::int64_t begin = larger(0, first_ - head_.behind);
    const std::int64_t end = smaller(head_.tokens, first_ + count_ + head_.ahead);
    for (std::int64_t block = begin / key_block * key_block; block < end; block += key_block)
      add_block({larger(begin, block), smaller(end, block + key_block)});
    for (int v = 0; head_.sink != nullptr && v < vecs; ++v)
      totals_[v] = total_with_sink(largest_[v], totals_[v], *head_.sink * std::numbers::log2e_v<float>);
    write_results();
  }

 private:
  static constexpr int tile_rows = smaller(8, simd::accumulators / vecs);

  /// out[row] = the FMA chain over k, in order, of x[row][k] * panel[k]; from out[row] if `resume`.
  template <bool resume, int rows = tile_rows>
  static void multiply(Scalars x, std::int64_t count, const float* panel, std::int64_t depth, float* out) {
    for (; count >= rows; count -= rows, x.data += rows * x.row_stride, out += rows * query_panel) {
      const auto place = [=](int i) { return out + i / vecs * query_panel + i % vecs * lanes; };
      Vec sums[rows][vecs];
#pragma GCC unroll 16
      for (int i = 0; i < rows * vecs; ++i) sums[i / vecs][i % vecs] = resume ? simd::load(place(i)) : Vec{};
      for (std::int64_t k = 0; k < depth; ++k) {
        simd::outer_product(
            sums, [&](int row) { return simd::broadcast(x.data[row * x.row_stride + k * x.depth_stride]); },
            [&](int v) { return simd::load(panel + k * query_panel + v * lanes); },
            [](Vec sum, Vec a, Vec b) { return simd::fma(a, b, sum); });
      }
#pragma GCC unroll 16
      for (int i = 0; i < rows * vecs; ++i) simd::store(place(i), sums[i / vecs][i % vecs]);
    }
    if constexpr (rows > 1) multiply<resume, (rows > 4 ? 4 : rows / 2)>(x, count, panel, depth, out);
  }

  /// Scales them to give scores in units of ln 2, and transposes them.
  void read_queries() {
    float* const staged = sums_;
    const float scale = head_.scale * std::numbers::log2e_v<float>;
    for (std::int64_t row = 0; row < vecs * lanes; ++row) {
      const float* from = head_.queries.data + (first_ + smaller(row, count_ - 1)) * head_.queries.stride;
      for (std::int64_t i = 0; i < head_.size; i += lanes)
        simd::store(staged + row * padded_size_ + i, simd::load_first(from + i, head_.size - i) * scale);
    }
    for (int v = 0; v < vecs; ++v) {
      for (std::int64_t i = 0; i < head_.size; i += 4) {
        Vec columns[4];
        blas::dense::load_columns(staged + v * lanes * padded_size_ + i, padded_size_, columns);
        for (int j = 0; j < 4; ++j) simd::store(queries_ + (i + j) * query_panel + v * lanes, columns[j]);
      }
    }
  }

  /// A head's part of a row is too short a stream for the processor to see coming.
  [[gnu::always_inline]] void prefetch_next_head() const {
    for (const HeadColumns& matrix : {head_.queries, head_.keys, head_.values, head_.out}) {
      for (std::int64_t row = first_; row < first_ + count_; ++row) {
        for (std::int64_t i = 0; i < head_.size; i += simd::cache_line / sizeof(float))
          __builtin_prefetch(matrix.data + row * matrix.stride + head_.size + i, 0, 2);
      }
    }
  }

  void add_block(Range keys) {
    const auto& [key_data, key_stride] = head_.keys;
    const auto& [value_data, value_stride] = head_.values;
    multiply<false>({key_data + keys.begin * key_stride, key_stride, 1}, keys.size(), queries_, head_.size,
                    scores_);
    if (head_.bias.table != nullptr) add_bias(keys);
    if (head_.behind < head_.tokens || head_.ahead < head_.tokens) hide_unseen(keys);
    weigh(keys.size());
    multiply<true>({value_data + keys.begin * value_stride, 1, value_stride}, head_.size, scores_,
                   keys.size(), sums_);
  }

  /// Each key's biases are those of the key before it, moved up a lane.
  void add_bias(Range keys) const {
    float line[key_block + query_panel];
    for (std::int64_t i = 0; i < keys.size() + query_panel; ++i)
      line[i] = head_.bias.at(0, keys.end - 1 - first_ - i);
    for (std::int64_t key = 0; key < keys.size(); ++key) {
      for (int lane = 0; lane < vecs * lanes; lane += lanes) {
        float* const scores = scores_ + key * query_panel + lane;
        simd::store(scores, simd::load(scores) + simd::load(line + keys.size() - 1 - key + lane));
      }
    }
  }

  void hide_unseen(Range keys) const {
    for (std::int64_t key = keys.begin; key < keys.end; ++key) {
      float* scores = scores_ + (key - keys.begin) * query_panel;
      for (std::int64_t lane = 0; lane < smaller(count_, key - head_.ahead - first_); ++lane)
        scores[lane] = -__builtin_inff();
      for (std::int64_t lane = larger(0, key + head_.behind + 1 - first_); lane < count_; ++lane)
        scores[lane] = -__builtin_inff();
    }
  }

  /// Turns scores into weights, and scales what earlier blocks have left to the new largest score.
  void weigh(std::int64_t keys) {
    for (int v = 0; v < vecs; ++v) {
      float* const scores = scores_ + v * lanes;
      Vec largest = largest_[v];
      for (std::int64_t key = 0; key < keys; ++key)
        largest = simd::max(largest, simd::load(scores + key * query_panel));
      const Vec share = weight_of(largest_[v] - largest);
      Vec total = totals_[v] * share;
      for (std::int64_t key = 0; key < keys; ++key) {
        const Vec weights = weight_of(simd::load(scores + key * query_panel) - largest);
        simd::store(scores + key * query_panel, weights);
        total += weights;
      }
      largest_[v] = largest;
      totals_[v] = total;
      scale_sums(v, share);
    }
  }

  void scale_sums(int v, Vec factors) const {
    float* sums = sums_ + v * lanes;
    for (const float* end = sums + head_.size * query_panel; sums < end; sums += query_panel)
      simd::store(sums, simd::load(sums) * factors);
  }

  void write_results() const {
    for (int v = 0; v < vecs; ++v) scale_sums(v, 1.0F / totals_[v]);
    for (std::int64_t query = 0; query < count_; query += 4) {
      for (std::int64_t i = 0; i < head_.size; i += lanes) {
        Vec rows[4];
        blas::dense::load_columns(sums_ + i * query_panel + query, query_panel, rows);
        for (int j = 0; j < smaller(4, count_ - query); ++j)
          simd::store_first(head_.out.data + (first_ + query + j) * head_.out.stride + i, rows[j],
                            head_.size - i);
      }
    }
  }

  const WholeHead head_;
  std::int64_t first_;
  std::int64_t count_;
  std::int64_t padded_size_;
  float* queries_;
  float* sums_;
  float* scores_;
  Vec largest_[vecs];
  Vec totals_[vecs] = {};
};

}  // namespace

template <Isa isa>
void attend_panel(const WholeHead& head, std::int64_t first, float* scratch) {
  if (head.tokens - first <= lanes) return Panel<1>(head, first, scratch).attend();
  Panel<query_panel / lanes>(head, first, scratch).attend();
}

template void attend_panel<simd::isa>(const WholeHead&, std::int64_t, float*);

}  // namespace pestle::cpu
