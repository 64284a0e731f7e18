#include "quantizer/subject.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "compiler/compile.hpp"
#include "ir/constant_values.hpp"
#include "models/registry.hpp"

namespace pestle::quantizer {

Subject::Subject(const Config& config, const TensorMap& tensors, const Observer& observer) {
  const models::Decoder decoder = models::build_decoder(config, tensors, observer);
  if (decoder.encoder)
    fail("an encoder-decoder writes no text of its own to calibrate on; run it with --quant q8");
  logits = decoder.logits;
  context = decoder.short_context > 0 ? std::min(decoder.context, decoder.short_context) : decoder.context;
  // Every family ends in `output_logits`, and at most caps them after that.
  const std::vector<ir::Value> order = topological_order(logits);
  const ir::Value& product = *std::ranges::find(order | std::views::reverse, ir::Op::linear,
                                                [](const ir::Value& node) { return node->op; });
  hidden = product->inputs[0]->inputs[0];
  head = product->inputs[1]->get<ir::Constant>();
}

compiler::Plan Subject::plan(const ir::Value& result, const device::Device& device, int weight_bits,
                             std::int64_t tokens, std::int64_t outputs) const {
  return compiler::compile(
      result, device,
      {.max_tokens = tokens, .max_outputs = outputs, .weight_bits = weight_bits, .whole_sequences = true});
}

bool is_stored_transposed(const ir::Constant& part) { return part.view.column_stride != 1; }

ir::Constant whole_tensor(const ir::Constant& part, const TensorMap& tensors) {
  const auto found = tensors.find(part.name);
  if (found != tensors.end() && found->second.shape.size() == 2) {
    ir::Constant whole = part;
    whole.view = view_of(found->second);
    if (is_stored_transposed(part)) whole = transposed(whole);
    if (whole.view.columns == part.view.columns) return whole;
  }
  fail("tensor \"{}\" is not multiplied as whole rows of a matrix, so it cannot be stored quantized",
       part.name);
}

}  // namespace pestle::quantizer
