// A compiled model: a flat list of kernels, and the layout of every buffer that they use.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/arena.hpp"
#include "compiler/cache_layout.hpp"
#include "compiler/rewrite.hpp"
#include "compiler/sharding.hpp"
#include "device/device.hpp"
#include "ir/ops.hpp"

namespace pestle::compiler {

struct PlanOptions {
  /// The most that one step may hold.
  std::int64_t max_tokens = 512;
  std::int64_t max_outputs = 512;
  device::CacheType cache_type = device::CacheType::f32;
  int weight_bits = 0;  ///< 4 or 8 to quantize.
  /// Every step holds its sequences whole, so that even causal attention needs no cache.
  bool whole_sequences = false;
  /// If not 0, all the tokens of a longer sequence have their long flag set, and so other keys.
  std::int64_t short_context = 0;
  /// For an encoder-decoder: the most tokens that a source has.
  std::int64_t source_context = 0;
  /// These are turned off only to measure what they give.
  bool fuses = true;
  bool reuses_memory = true;
  Shard shard;
  /// The result is a language model's logits, of which only the largest need all their precision.
  bool gives_logits = false;
  int stored_bits = 16;  ///< Fewer if `pestle quantize` wrote the model.
  /// By default what suits the graph. One page table serves all the ranks of a split model, so `compile`
  /// gives them one.
  std::optional<PageShape> page_shape;

  /// About how many bits the weights have as they run.
  int bits() const { return weight_bits != 0 ? weight_bits : stored_bits; }
  device::StepSize largest_step() const { return {max_tokens, max_outputs, max_tokens}; }
};

/// Where each of a step's arrays goes in the inputs buffer. The page table is last, and as long as the caller
/// likes.
struct InputLayout {
  std::map<ir::Input, device::Operand> lists;  ///< Those that the plan reads.
  device::Operand features;
  device::Paging paging;
};

struct Plan {
  PlanOptions options;
  std::vector<device::Kernel> kernels;
  device::Operand result;  ///< Of a model. Its rows are contiguous.
  /// The product that gives the logits, if the plan has all of it. Its input is still there after a step.
  std::optional<device::Linear> head;
  /// An array program's arrays are its results, and then these.
  std::vector<std::shared_ptr<const ir::Argument>> arguments;
  std::vector<std::int64_t> array_bytes;

  std::vector<device::WeightSource> weights;
  std::int64_t weight_bytes = 0;
  std::int64_t idle_bytes = 0;  ///< Those of the experts that a token is not routed to.
  std::vector<float> constants;
  InputLayout inputs;
  std::int64_t arena_bytes = 0;
  std::int64_t page_bytes = 0;
  PageShape page_shape;

  // For reports. The first two have an entry for each kernel's result.
  std::vector<ir::Value> nodes;
  std::vector<Lifetime> lifetimes;
  ir::Value optimized;
  RuleCounts rule_counts;
};

}  // namespace pestle::compiler
