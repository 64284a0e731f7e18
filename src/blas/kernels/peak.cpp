#include "blas/peak.hpp"

#include "blas/simd/vec.hpp"

namespace pestle::blas {
namespace {

/// The compiler can neither know the value afterwards nor skip computing it.
template <class Vector>
Vector hidden(Vector value) {
  asm volatile("" : "+m"(value));
  return value;
}

/// Independent chains, as many as a tile has, hide each step's latency.
template <class Vector, class Step>
void run_chains(Vector start, std::int64_t rounds, const Step& step) {
  Vector sums[simd::accumulators];
#pragma GCC unroll 32
  for (Vector& sum : sums) sum = hidden(start);
  for (std::int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = step(sum);
  }
#pragma GCC unroll 32
  for (const Vector& sum : sums) hidden(sum);
}

}  // namespace

template <Isa isa>
std::int64_t repeat_float_products(std::int64_t rounds) {
  const simd::Vec factor = hidden(simd::broadcast(0.3F));
  run_chains(factor, rounds, [=](simd::Vec sum) { return simd::fma(sum, factor, factor); });
  return 2 * rounds * simd::accumulators * simd::lanes;
}

template <Isa isa>
std::int64_t repeat_byte_products(std::int64_t rounds) {
  const simd::Ints bytes = hidden(simd::Ints{} + 0x01020304);
  // Each product takes the sum so far as an operand, so that it cannot be moved out of the loop.
  run_chains(bytes, rounds, [=](simd::Ints sum) { return simd::add_byte_products(sum, bytes, sum); });
  return 2 * rounds * simd::accumulators * std::int64_t{sizeof(simd::Ints)};
}

template std::int64_t repeat_float_products<simd::isa>(std::int64_t);
template std::int64_t repeat_byte_products<simd::isa>(std::int64_t);

}  // namespace pestle::blas
