#include <cstring>

#include "blas/kernels/plain_reader.hpp"
#include "blas/plain_kernels.hpp"

namespace pestle::blas {
namespace {

using simd::cache_line;
using simd::Ints;
using simd::Vec;

template <class Vector>
[[gnu::always_inline]] inline void store_line(std::byte* group, int line, Vector value) {
  std::memcpy(group + line * cache_line, &value, sizeof value);
}

template <std::size_t index, bool pairs>
class Widener {
 public:
  using Reader = simd::PlainReader<index>;
  static constexpr WeightFormat format = Reader::format;
  static constexpr WidenedGroup group = widened_group<simd::ByteSum>(format, pairs);
  static_assert(group.bytes() * Reader::groups <= widened_span_bytes);

  static void widen(const std::byte* spans, std::int64_t depth, std::byte* out) {
    for (; depth > 0;
         depth -= span_size, spans += span_bytes(format), out += Reader::groups * group.bytes()) {
      const std::int64_t parts = ceil_div(depth < span_size ? depth : span_size, group_size);
#pragma GCC unroll 1
      for (std::size_t lane = 0; lane < cache_line; lane += sizeof(Vec)) {
        widen_fields(spans + lane, out + lane);
#pragma GCC unroll 1
        for (int part = 0; part < parts; ++part) {
          widen_codes(spans + fields_bytes(format) + part * group_bytes(format.bits) + lane,
                      out + part * (group_size / format.group) * group.bytes() + lane);
        }
      }
    }
  }

 private:
  [[gnu::always_inline]] static void widen_fields(const std::byte* __restrict lines,
                                                  std::byte* __restrict out) {
    Reader::for_each_scale(lines, [out](int i, Vec scale, Vec offset) {
      store_line(out + i * group.bytes(), group.scales_line(), scale);
      if (group.has_minimum) store_line(out + i * group.bytes(), group.offsets_line(), offset);
    });
  }

  [[gnu::always_inline]] static void widen_codes(const std::byte* __restrict lines,
                                                 std::byte* __restrict first) {
    Reader::for_each_group(lines, [first](int number, const auto& values) __attribute__((always_inline)) {
      std::byte* const out = first + number * group.bytes();
      Ints own_products{};
#pragma GCC unroll 4
      for (int step = 0; step < group.steps; step += 2) {
        Ints both[] = {values[step], values[step + 1]};
        if (group.is_paired && step < 2 * plain_pairs(group.steps))
          simd::pair_codes(both, Reader::zero, own_products);
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
          store_line(out, step + i, group.is_halved ? simd::upper_halves(both[i]) : both[i]);
          if (group.is_halved) store_line(out, group.steps + step + i, simd::lower_halves(both[i]));
        }
      }
      if (group.is_paired) store_line(out, group.starts_line(), -own_products);
    });
  }
};

}  // namespace

template <Isa isa>
Widening plain_widening(const WeightFormat& format, bool pairs) {
  return simd::for_plain_format<Widening>(format, [pairs]<std::size_t index> {
    using Paired = Widener<index, isa == Isa::avx512 && value_bits(plain_formats::all[index]) < 8>;
    using Unpaired = Widener<index, false>;
    return pairs ? Widening{Paired::group, Paired::widen} : Widening{Unpaired::group, Unpaired::widen};
  });
}

template Widening plain_widening<simd::isa>(const WeightFormat&, bool);

}  // namespace pestle::blas
