// Whisper (Radford et al., 2022).
#include <array>
#include <cstdint>

#include "models/encoder_decoders/bart_stack.hpp"
#include "models/encoder_decoders/encoder_decoder.hpp"

namespace pestle::models {
namespace {

constexpr int taps = 3;

/// One place of a convolution over time, from the frames around it.
Value convolve(const std::array<Value, taps>& frames, const Weights& w, std::int64_t outputs) {
  const std::int64_t inputs = frames[0]->shape.columns;
  Value sum = linear(frames[0], w.tap("weight", outputs, inputs, taps, 0)) + w.vector("bias", outputs);
  for (int tap = 1; tap < taps; ++tap)
    sum = sum + linear(frames[tap], w.tap("weight", outputs, inputs, taps, tap));
  return activate(Activation::gelu, sum);
}

/// A token's features are the five frames of the spectrogram that the two convolutions give it.
Value embed_sound(const Weights& w, std::int64_t bins, std::int64_t width) {
  const Value features = ir::features((2 * taps - 1) * bins);
  const auto frame = [&](int index) { return slice(features, {index * bins, (index + 1) * bins}); };
  const auto first_layer = [&](int start) {
    return convolve({frame(start), frame(start + 1), frame(start + 2)}, w["conv1"], width);
  };
  // Before the first token, the second convolution is padded with zeros.
  const Value has_earlier = make(ir::Op::minimum, {to_float(input(ir::Input::positions)), ir::scalar(1)});
  return convolve({first_layer(0) * has_earlier, first_layer(1), first_layer(2)}, w["conv2"], width);
}

}  // namespace

Decoder whisper(const Source& source) {
  const Config& config = source.config;
  const Weights body = source.root.inside_optional("model");
  const BartStack::Style style{.norms_first = true, .keys_have_bias = false};
  const BartStack encoder(config, body, "encoder", style);
  const BartStack decoder(config, body, "decoder", style);
  const std::int64_t width = config.size("d_model");
  const std::int64_t context = config.size("max_target_positions", 448);
  const std::int64_t sound_tokens = config.size("max_source_positions", 1500);
  const auto run = [&](const BartStack& stack, const Value& x, std::int64_t positions) {
    const Value table = stack.weights["embed_positions"].matrix("weight", positions, width);
    return stack.norm(stack.run(x + gather(table, input(ir::Input::positions))), stack.weights["layer_norm"]);
  };

  const Value sound = embed_sound(encoder.weights, config.size("num_mel_bins", 80), width);
  const TokenTables tables = read_token_tables(decoder.weights["embed_tokens"], source.root["proj_out"],
                                               config.size("vocab_size", 51865), width,
                                               config.get<bool>("tie_word_embeddings", true));
  const Value hidden = run(decoder, gather(tables.embedding, input(ir::Input::token_ids)), context);
  return {.logits = output_logits(hidden, tables.head),
          .context = context,
          .encoder = decoder.keep(run(encoder, sound, sound_tokens)),
          .sound_tokens = sound_tokens};
}

}  // namespace pestle::models
