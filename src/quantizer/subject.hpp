// The model that is being quantized, and the text that it is measured on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/plan.hpp"
#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "quantizer/algebra.hpp"

namespace pestle::quantizer {

/// One sequence of tokens. The model wrote those after the prompt; a user's text has no prompt.
struct Passage {
  std::vector<TokenId> tokens;
  std::int64_t prompt_length = 0;
};

/// How many bits each tensor gets, by name.
using Widths = std::map<std::string, int, std::less<>>;

/// Is told what share of a task is done. It throws if the work has been cancelled.
using Report = std::function<void(double share)>;

/// A model's graph, from its checkpoint's tensors or from quantized ones.
struct Subject {
  Subject(const Config& config, const TensorMap& tensors, const Observer& observer = {});

  /// For steps that hold whole passages, and so need no KV cache.
  compiler::Plan plan(const ir::Value& result, const device::Device& device, int weight_bits,
                      std::int64_t tokens, std::int64_t outputs) const;

  ir::Value logits;
  ir::Value hidden;  ///< What the head multiplies, for every token.
  ir::Constant head;
  /// The longest passage that it can read in the ordinary way.
  std::int64_t context = 0;
  int bits = 16;  ///< As its config would state them.
};

/// All of the checkpoint's tensor that `part` is rows of, as outputs x inputs.
ir::Constant whole_tensor(const ir::Constant& part, const TensorMap& tensors);

/// Whether the checkpoint has it as inputs x outputs.
bool is_stored_transposed(const ir::Constant& part);

}  // namespace pestle::quantizer
