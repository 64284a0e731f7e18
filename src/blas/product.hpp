// Products of fp32 rows and a packed matrix, blocked for the caches and shared among threads.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/isa.hpp"
#include "base/thread_pool.hpp"
#include "blas/activation.hpp"
#include "blas/blocking.hpp"
#include "blas/packing.hpp"

namespace pestle::blas {

/// A product takes this many rows at a time, which bounds its working memory.
inline constexpr std::int64_t slab_rows = 1056;

/// Whether so few rows take the weights straight from memory. Of a blocking, only the lookahead then counts.
bool is_streamed(std::int64_t rows, const PackedLayout& layout, Isa isa);

/// Whether paired_steps.hpp pays on this processor.
bool should_pair_steps();

/// Stands in for `finish_panel`, with the same bits, on whole panels that lie side by side.
class Epilogue {
 public:
  virtual ~Epilogue() = default;
  virtual void finish(const PanelEpilogue& first, int panels) const = 0;
};

/// out = activation(x * weights^T + bias) + residual.
/// With two sections, the first is activated and multiplies the second before the residual is added.
struct Product {
  std::int64_t rows = 0;
  const float* x = nullptr;
  std::int64_t x_stride = 0;
  PackedMatrix weights;
  const float* bias = nullptr;
  Activation activation = Activation::none;
  ClampedGate clamp;  ///< Not with an `epilogue`.
  const float* residual = nullptr;
  std::int64_t residual_stride = 0;
  float* out = nullptr;
  std::int64_t out_stride = 0;
  /// Working memory for quantized weights: the `input_room` of `rows` or `slab_rows` rows, whichever is less.
  InputGroup* groups = nullptr;
  /// The weights of the product that follows, if known, for idle threads to fetch.
  PackedMatrix next_weights;
  std::optional<Blocking> blocking;
  const Epilogue* epilogue = nullptr;
  /// A few rows then leave the last cache to what will be read again. See `should_bypass_cache`.
  bool bypasses_cache = false;
  bool pairs_steps = should_pair_steps();

  /// The same product for only those of its rows.
  Product slab(Range part) const;
};

/// For a model with so many bytes of weights.
bool should_bypass_cache(std::int64_t bytes, int threads);

/// Allocates nothing. The bits do not depend on `rows`, on `isa` or on the pool's size.
void multiply(const Product& product, Isa isa, ThreadPool& pool);

/// Several products as one job, each with the bits that `multiply` gives it. Their weights have one layout,
/// each has from 1 to `max_block_rows` rows, and if they are quantized, their `groups` are already filled.
void multiply_together(std::span<const Product> products, Isa isa, ThreadPool& pool);
/// One such product, on the caller's thread.
void multiply_alone(const Product& product, Isa isa);

}  // namespace pestle::blas
