#include "cpu/row_kernels.hpp"

#include "base/math.hpp"
#include "blas/simd/math.hpp"
#include "blas/simd/reduce.hpp"

namespace pestle::cpu {
namespace {

using simd::Vec;

/// Calls `body(first, count)` for each vector's worth of columns; the count is a constant in all calls but
/// the last.
template <class Body>
[[gnu::always_inline]] inline void for_vectors(std::int64_t columns, const Body& body) {
  std::int64_t at = 0;
  for (; at + simd::lanes <= columns; at += simd::lanes) body(at, simd::lanes);
  if (at < columns) body(at, columns - at);
}

template <class Function>
void map(RowView a, float* out, const Function& function) {
  for_vectors(a.columns, [=](std::int64_t at, std::int64_t count) {
    simd::store_first(out + at, function(simd::load_first(a.data + at, count)), count);
  });
}

template <class Function>
void zip(RowView a, RowView b, float* out, const Function& function) {
  if (b.columns == 1) return map(a, out, [&, y = simd::broadcast(*b.data)](Vec x) { return function(x, y); });
  if (a.columns == 1) return map(b, out, [&, x = simd::broadcast(*a.data)](Vec y) { return function(x, y); });
  for (std::int64_t start = 0; start < a.columns; start += b.columns) {
    for_vectors(b.columns, [=](std::int64_t at, std::int64_t count) {
      const Vec x = simd::load_first(a.data + start + at, count);
      simd::store_first(out + start + at, function(x, simd::load_first(b.data + at, count)), count);
    });
  }
}

void sum_heads(RowView a, std::int64_t head_size, float* out) {
  for (std::int64_t head = 0; head < a.columns; head += head_size) {
    const Vec sum = simd::broadcast(simd::sum(a.data + head, head_size));
    for_vectors(head_size,
                [=](std::int64_t at, std::int64_t count) { simd::store_first(out + head + at, sum, count); });
  }
}

float row_maximum(RowView a) {
  Vec most = simd::broadcast(a.data[0]);
  std::int64_t at = 0;
  for (; at + simd::lanes <= a.columns; at += simd::lanes)
    most = simd::maximum(most, simd::load(a.data + at));
  for (; at < a.columns; ++at) most = simd::maximum(most, simd::broadcast(a.data[at]));
  for (int lane = 1; lane < simd::lanes; ++lane) most = simd::maximum(most, simd::broadcast(most[lane]));
  return most[0];
}

/// Angles reach millions of radians, which needs a reduction in double precision.
void map_in_double(RowView a, float* out, double (*function)(double)) {
  for (std::int64_t i = 0; i < a.columns; ++i) out[i] = static_cast<float>(function(a.data[i]));
}

}  // namespace

template <Isa isa>
void apply_to_row(const ir::RegionStep& step, RowView a, RowView b, float* out) {
  using ir::Op;
  switch (step.op) {
    case Op::add: return zip(a, b, out, [](Vec x, Vec y) { return x + y; });
    case Op::subtract: return zip(a, b, out, [](Vec x, Vec y) { return x - y; });
    case Op::multiply: return zip(a, b, out, [](Vec x, Vec y) { return x * y; });
    case Op::divide: return zip(a, b, out, [](Vec x, Vec y) { return x / y; });
    case Op::maximum: return zip(a, b, out, [](Vec x, Vec y) { return simd::maximum(x, y); });
    case Op::minimum: return zip(a, b, out, [](Vec x, Vec y) { return simd::minimum(x, y); });
    case Op::abs: return map(a, out, [](Vec x) { return simd::abs(x); });
    case Op::exp: return map(a, out, [](Vec x) { return simd::unbounded_exp(x); });
    case Op::log: return map(a, out, [](Vec x) { return simd::log(x); });
    case Op::sqrt: return map(a, out, [](Vec x) { return simd::sqrt(x); });
    case Op::sin: return map_in_double(a, out, math::sin);
    case Op::cos: return map_in_double(a, out, math::cos);
    case Op::activate:
      return map(a, out, [activation = step.activation](Vec x) { return simd::activate(activation, x); });
    case Op::to_float: return map(a, out, [](Vec x) { return simd::to_floats(simd::Ints(x)); });
    case Op::row_sum: *out = simd::sum(a.data, a.columns); return;
    case Op::row_max: *out = row_maximum(a); return;
    case Op::head_sum: return sum_heads(a, step.head_size, out);
    default: return;  // Fusion puts nothing else in a region.
  }
}

template <Isa isa>
void rotate_row(RowView x, RowView cosines, const float* sines, const ir::RopeOptions& options, float* out) {
  const std::int64_t half = cosines.columns;
  for (std::int64_t start = 0; start < x.columns; start += options.head_size) {
    const std::int64_t head = start + options.first;
    for (std::int64_t at = start; at < head; ++at) out[at] = x.data[at];
    for (std::int64_t at = head + 2 * half; at < start + options.head_size; ++at) out[at] = x.data[at];
    if (options.interleaved) {
      for (std::int64_t pair = 0, at = head; pair < half; ++pair, at += 2) {
        out[at] = x.data[at] * cosines.data[pair] - x.data[at + 1] * sines[pair];
        out[at + 1] = x.data[at + 1] * cosines.data[pair] + x.data[at] * sines[pair];
      }
      continue;
    }
    for_vectors(half, [=](std::int64_t at, std::int64_t count) {
      const Vec cosine = simd::load_first(cosines.data + at, count);
      const Vec sine = simd::load_first(sines + at, count);
      const Vec first = simd::load_first(x.data + head + at, count);
      const Vec second = simd::load_first(x.data + head + half + at, count);
      simd::store_first(out + head + at, first * cosine - second * sine, count);
      simd::store_first(out + head + half + at, second * cosine + first * sine, count);
    });
  }
}

template <Isa isa>
float read_stream(const float* values, std::int64_t count) {
  constexpr int streams = 4;
  constexpr int line = 16;
  const std::int64_t length = count / streams;
  Vec sums[streams] = {};
  for (std::int64_t at = 0; at < length; at += line) {
    for (int stream = 0; stream < streams; ++stream) {
      const float* from = values + stream * length + at;
      __builtin_prefetch(from + 16 * line, 0, 2);
      for (int lane = 0; lane < line; lane += simd::lanes) sums[stream] += simd::load(from + lane);
    }
  }
  const Vec total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  float result = 0;
  for (int lane = 0; lane < simd::lanes; ++lane) result += total[lane];
  return result;
}

template void apply_to_row<simd::isa>(const ir::RegionStep&, RowView, RowView, float*);
template void rotate_row<simd::isa>(RowView, RowView, const float*, const ir::RopeOptions&, float*);
template float read_stream<simd::isa>(const float*, std::int64_t);

}  // namespace pestle::cpu
