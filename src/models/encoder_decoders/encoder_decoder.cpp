#include "models/encoder_decoders/encoder_decoder.hpp"

#include <algorithm>

#include "ir/ops/source_attention.hpp"

namespace pestle::models {

Value first_token_table(std::initializer_list<Weights> modules, std::int64_t vocabulary, std::int64_t width) {
  const Weights* found = std::ranges::find_if(modules, [](const Weights& w) { return w.has("weight"); });
  for (const Weights& w : modules) w.ignore();
  return (found == modules.end() ? modules.begin() : found)->token_table(vocabulary, width);
}

Value keep_for_decoder(int layers, std::int64_t head_size, FunctionRef<Heads(int layer)> project) {
  Value kept;
  for (int layer = 0; layer < layers; ++layer) {
    const Heads heads = project(layer);
    kept = keep_source(heads.keys, heads.values, {layer, head_size}, kept);
  }
  return kept;
}

}  // namespace pestle::models
