// Attention in fp32. Keys and values are read where they lie.
#include "cpu/full_attention_kernel.hpp"

#include <numbers>

#include "cpu/kernels/query_panel.hpp"

namespace pestle::cpu {
namespace {

template <int vecs>
class FloatPanel : QueryPanel<vecs> {
 public:
  FloatPanel(const WholeHead& head, std::int64_t first, float* scratch) : Base(head, first, scratch) {}

  void attend() {
    // Scores are in units of ln 2.
    const float scale = head_.scale * std::numbers::log2e_v<float>;
    for (int v = 0; v < vecs; ++v) {
      transpose_tokens(
          head_, head_.queries, first_ + v * simd::lanes, [=](Vec x, std::int64_t) { return x * scale; },
          sums_, place(queries_, 0, v), Base::width);
    }
    prefetch_next_head();
    Base::clear_sums();
    const Range seen = Base::seen_keys();
    for (std::int64_t block = seen.begin / key_block * key_block; block < seen.end; block += key_block)
      add_block({larger(seen.begin, block), smaller(seen.end, block + key_block)});
    for (int v = 0; head_.sink != nullptr && v < vecs; ++v)
      totals_[v] = total_with_sink(largest_[v], totals_[v], *head_.sink * std::numbers::log2e_v<float>);
    Base::write_results([](Vec x, std::int64_t) { return x; });
  }

 private:
  using Base = QueryPanel<vecs>;
  using Base::first_, Base::head_, Base::largest_, Base::place, Base::queries_, Base::scores_, Base::sums_,
      Base::totals_;

  static constexpr auto add = [](Vec sum, Vec a, Vec b) { return simd::fma(a, b, sum); };

  /// A head's part of a row is too short a stream for the processor to see coming.
  [[gnu::always_inline]] void prefetch_next_head() const {
    for (const HeadColumns& matrix : {head_.queries, head_.keys, head_.values, head_.out}) {
      for (std::int64_t row = first_; row < first_ + Base::count_; ++row) {
        for (std::int64_t i = 0; i < head_.size; i += simd::cache_line / sizeof(float))
          __builtin_prefetch(matrix.data + row * matrix.stride + head_.size + i, 0, 2);
      }
    }
  }

  void add_block(Range keys) {
    float* const scores = scores_;
    float* const sums = sums_;
    const auto& [key_data, key_stride] = head_.keys;
    Base::multiply(
        {key_data + keys.begin * key_stride, key_stride, 1}, {0, keys.size()}, queries_, head_.size,
        [](std::int64_t, int) { return Vec{}; }, add,
        [=](std::int64_t key, int v, Vec score) { simd::store(place(scores, key, v), score); });
    Base::adjust_scores(keys);
    Vec shares[vecs];
    for (int v = 0; v < vecs; ++v) shares[v] = weigh(keys.size(), v);
    const auto& [value_data, value_stride] = head_.values;
    Base::multiply(
        {value_data + keys.begin * value_stride, 1, value_stride}, {0, head_.size}, scores, keys.size(),
        [&](std::int64_t column, int v) { return simd::load(place(sums, column, v)) * shares[v]; }, add,
        [=](std::int64_t column, int v, Vec sum) { simd::store(place(sums, column, v), sum); });
  }

  /// Turns scores into weights. Returns what scales the earlier blocks' sums to the new largest score.
  Vec weigh(std::int64_t keys, int v) {
    const Vec largest = simd::max(largest_[v], Base::largest_score(keys, v));
    const Vec share = weight_of(largest_[v] - largest);
    Vec total = totals_[v] * share;
    float* scores = place(scores_, 0, v);
    for (const float* end = scores + keys * Base::width; scores < end; scores += Base::width) {
      const Vec weights = weight_of(simd::load(scores) - largest);
      simd::store(scores, weights);
      total += weights;
    }
    largest_[v] = largest;
    totals_[v] = total;
    return share;
  }
};

}  // namespace

template <Isa isa>
void attend_panel(const WholeHead& head, std::int64_t first, float* scratch) {
  cover_panel(head, first,
              [&]<int vecs>(std::int64_t from) { FloatPanel<vecs>(head, from, scratch).attend(); });
}

template void attend_panel<simd::isa>(const WholeHead&, std::int64_t, float*);

}  // namespace pestle::cpu
