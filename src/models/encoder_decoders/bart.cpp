// BART (Lewis et al., 2020).
#include <algorithm>
#include <cmath>

#include "ir/constant_values.hpp"
#include "ir/interpreter.hpp"
#include "models/encoder_decoders/bart_stack.hpp"
#include "models/encoder_decoders/encoder_decoder.hpp"

namespace pestle::models {

Decoder bart(const Source& source) {
  // The first rows of a table of positions are not used.
  constexpr std::int64_t unused_positions = 2;
  const Config& config = source.config;
  const Weights body = source.root.inside_optional("model");
  const BartStack encoder(config, body, "encoder", {});
  const BartStack decoder(config, body, "decoder", {});
  const std::int64_t width = config.size("d_model");
  const std::int64_t vocabulary = config.size("vocab_size", 50265);
  const std::int64_t context = config.size("max_position_embeddings", 1024);
  const bool is_tied = config.get<bool>("tie_word_embeddings", true);
  const Value shared = first_token_table(
      {body["shared"], decoder.weights["embed_tokens"], encoder.weights["embed_tokens"]}, vocabulary, width);

  const auto run = [&](const BartStack& stack) {
    const Value table =
        is_tied ? shared
                : first_token_table({stack.weights["embed_tokens"], body["shared"]}, vocabulary, width);
    Value x = gather(table, input(ir::Input::token_ids));
    if (config.get<bool>("scale_embedding", false)) x = x * ir::scalar(static_cast<float>(std::sqrt(width)));
    const Range used{unused_positions, unused_positions + context};
    const Value positions = stack.weights["embed_positions"].matrix("weight", used.end, width);
    x = x + gather(submatrix(positions, used, {0, width}), input(ir::Input::positions));
    return stack.run(stack.norm(x, stack.weights["layernorm_embedding"]));
  };
  const Value head =
      is_tied && !source.head.has("weight") ? shared : source.head.token_table(vocabulary, width);
  Value logits = output_logits(run(decoder), head);
  if (source.root.has("final_logits_bias")) {
    const Value bias = source.root.matrix("final_logits_bias", 1, head->shape.rows.count);
    // It is nearly always zero, and a head without one is quicker.
    if (std::ranges::any_of(interpret(bias), [](float value) { return value != 0; })) logits = logits + bias;
  }
  return {.logits = logits, .context = context, .encoder = decoder.keep(run(encoder))};
}

}  // namespace pestle::models
