// What dense products take from the machine: kernels, and block sizes. Neither changes a result.
#pragma once

#include <cstdint>

#include "base/topology.hpp"
#include "blas/dense/kernels.hpp"

namespace pestle::blas::dense {

struct Kernels {
  explicit Kernels(Isa isa);

  int vector_width;
  int tile_width;
  void (*multiply_strip)(const Strip&);
  void (*pack_tiles)(const Rows&, float*, std::int64_t);
  void (*transpose)(const Rows&, float*, std::int64_t);
  void (*combine_rows)(const Rows&, const float*, std::int64_t, float*);
  void (*chain_rows)(const Rows&, const float*, std::int64_t, float*);
  void (*dot_rows)(const Rows&, const float*, float*);
};

struct Blocking {
  /// Inputs in one pass over a block of outputs. A multiple of `line_floats`.
  std::int64_t depth = 0;
  /// The packed block of `b` that every strip of a pass reads. At least `depth * max_tile_width`.
  std::int64_t block_floats = 0;
  /// The partial sums that a task keeps between passes. At least `block_floats`.
  std::int64_t sums_floats = 0;
  /// The most that is spent on a copy of `a` for all threads to share.
  std::int64_t shared_floats = 0;
  /// Multiply-adds that are worth a thread.
  std::int64_t thread_work = 0;
};

Blocking choose_blocking(const CacheSizes& caches);

}  // namespace pestle::blas::dense
