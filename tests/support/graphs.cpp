#include "support/graphs.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <fstream>
#include <string>

#include "ir/ops.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/causal_convolution.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/recurrence.hpp"
#include "ir/ops/rope.hpp"
#include "ir/ops/route.hpp"
#include "models/registry.hpp"

namespace pestle::test {
namespace {

using ir::Value;

class CheckpointWriter {
 public:
  void add(const std::string& name, const std::vector<std::int64_t>& shape) {
    const std::vector<float> values =
        shape.size() == 1
            ? random_.normal(shape[0], 0.3F, 1)
            : random_.normal(shape[0] * shape[1], 1.5F / std::sqrt(static_cast<float>(shape[1])));
    const std::size_t begin = data_.size();
    data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    entries_.push_back(fmt::format(R"("{}.weight":{{"dtype":"F32","shape":{},"data_offsets":[{},{}]}})", name,
                                   shape, begin, data_.size()));
  }

  void save(const std::filesystem::path& file) const {
    const std::string header = fmt::format("{{{}}}", fmt::join(entries_, ","));
    const std::uint64_t size = header.size();
    std::ofstream(file, std::ios::binary)
        << std::string_view(reinterpret_cast<const char*>(&size), sizeof size) << header << data_;
  }

 private:
  Random random_{1};
  std::vector<std::string> entries_;
  std::string data_;
};

/// One token for each printable ASCII character, one for a new line, and a special one.
void write_tokenizer(const std::filesystem::path& folder) {
  std::string vocabulary = R"("<s>":0,"\n":1)";
  for (int id = 2; id < tiny_vocabulary; ++id) vocabulary += fmt::format(R"(,"\u{:04x}":{})", id + 30, id);
  std::ofstream(folder / "tokenizer.json")
      << R"({"added_tokens":[{"id":0,"content":"<s>","special":true,"normalized":false,"lstrip":false,"rstrip":false,)"
      << R"("single_word":false}],"decoder":{"type":"Fuse"},"model":{"type":"BPE","merges":[],"vocab":{)"
      << vocabulary << "}}}";
  std::ofstream(folder / "chat_template.jinja")
      << "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}{% endfor %}<s>";
}

}  // namespace

void write_tiny_llama(const std::filesystem::path& folder, std::string_view model_type) {
  constexpr std::int64_t width = 42;
  constexpr std::int64_t inner = 75;
  constexpr std::int64_t head = 10;
  std::ofstream(folder / "config.json") << fmt::format(
      R"({{"model_type":"{}","hidden_size":{},"intermediate_size":{},"head_dim":{},"num_attention_heads":6,)"
      R"("num_key_value_heads":2,"num_hidden_layers":2,"vocab_size":{},"max_position_embeddings":{},"bos_token_id":0,)"
      R"("residual_multiplier":0.3,"logits_scaling":5}})",
      model_type, width, inner, head, tiny_vocabulary, tiny_context);
  CheckpointWriter writer;
  writer.add("embed_tokens", {tiny_vocabulary, width});
  writer.add("lm_head", {tiny_vocabulary, width});
  writer.add("norm", {width});
  for (const std::string layer : {"layers.0.", "layers.1."}) {
    writer.add(layer + "input_layernorm", {width});
    writer.add(layer + "self_attn.q_proj", {6 * head, width});
    writer.add(layer + "self_attn.k_proj", {2 * head, width});
    writer.add(layer + "self_attn.v_proj", {2 * head, width});
    writer.add(layer + "self_attn.o_proj", {width, 6 * head});
    writer.add(layer + "post_attention_layernorm", {width});
    writer.add(layer + "mlp.gate_proj", {inner, width});
    writer.add(layer + "mlp.up_proj", {inner, width});
    writer.add(layer + "mlp.down_proj", {width, inner});
    if (model_type == "llama") continue;
    writer.add(layer + "self_attn.q_norm", {head});
    writer.add(layer + "self_attn.k_norm", {head});
    writer.add(layer + "self_attn.qkv_proj", {10 * head, width});
    writer.add(layer + "pre_feedforward_layernorm", {width});
    writer.add(layer + "post_feedforward_layernorm", {width});
    writer.add(layer + "mlp.gate_up_proj", {2 * inner, width});
  }
  writer.save(folder / "model.safetensors");
  write_tokenizer(folder);
}

void write_tiny_embedder(const std::filesystem::path& folder) {
  write_tiny_llama(folder);
  std::filesystem::create_directory(folder / "pool");
  std::ofstream(folder / "pool/config.json") << R"({"pooling_mode": "mean"})";
  std::ofstream(folder / "modules.json") << R"([
      {"type": "sentence_transformers.models.Transformer", "path": ""},
      {"type": "sentence_transformers.models.Pooling", "path": "pool"},
      {"type": "sentence_transformers.models.Normalize", "path": "unit"}])";
}

Value load_graph(const std::filesystem::path& folder) {
  return models::build_decoder(Config::read(folder / "config.json"), open_checkpoint(folder), {}).logits;
}

Value random_matrix(Random& random, std::int64_t rows, std::int64_t columns) {
  return ir::constant(random.normal(rows * columns, 1 / std::sqrt(static_cast<float>(columns))), rows);
}

Value random_mixture(Random& random, const Value& x, std::int64_t inner, const Mixture& options) {
  const std::int64_t width = x->shape.columns;
  std::vector<ir::Expert> networks(options.experts);
  for (ir::Expert& expert : networks) {
    expert = {random_matrix(random, inner, width), random_matrix(random, inner, width),
              random_matrix(random, width, inner)};
  }
  const Value scores = linear(x, random_matrix(random, options.experts, width));
  if (!options.is_biased)
    return experts(x, route(scores, {options.chosen, options.normalize}), networks, {options.activation});
  const Value weights = activate(Activation::sigmoid, scores);
  const Value routes = route(weights + random_matrix(random, 1, options.experts), weights,
                             {options.chosen, options.normalize, 2.5F});
  return experts(x, routes, networks, {options.activation});
}

Value random_recurrent_layer(Random& random, const Value& x, int layer, const RecurrentSizes& sizes,
                             bool corrects) {
  const auto project = [&](std::int64_t outputs) {
    return linear(x, random_matrix(random, outputs, x->shape.columns));
  };
  const std::int64_t keys = sizes.key_heads * sizes.key_size;
  const std::int64_t columns = 2 * keys + sizes.heads * sizes.value_size;
  const Value inputs = project(columns);
  const Value weights = ir::constant(random.normal(sizes.taps * columns, 0.5F), sizes.taps);
  const Value mixed =
      causal_convolution(inputs, weights, corrects ? nullptr : random_matrix(random, 1, columns),
                         {layer, corrects ? Activation::silu : Activation::none});
  const auto unit = [&](const Value& heads) {
    return heads / sqrt(head_sum(heads * heads, sizes.key_size) + ir::scalar(0.1F));
  };
  return ir::recurrence(
      {unit(slice(mixed, {0, keys})), unit(slice(mixed, {keys, 2 * keys})), slice(mixed, {2 * keys, columns}),
       activate(Activation::sigmoid, project(sizes.heads) + ir::scalar(5)),
       activate(Activation::sigmoid, project(sizes.heads) - ir::scalar(1))},
      {layer, sizes.key_size, corrects});
}

Value random_hybrid(Random& random) {
  constexpr std::int64_t width = 24;
  const auto project = [&](const Value& x, std::int64_t outputs) {
    return linear(x, random_matrix(random, outputs, x->shape.columns));
  };
  Value x = gather(ir::constant(random.normal(tiny_vocabulary * width), tiny_vocabulary),
                   input(ir::Input::token_ids));
  for (const int layer : {0, 1}) {
    x = x + project(random_recurrent_layer(random, x, layer, {2, 4, 12, 20, 4 - layer}, layer == 0), width);
    const Value queries = project(x, 32);
    const Value keys = project(x, 32);
    x = x + project(attention(queries, keys, project(x, 32), {layer, 32, 0.1F, layer * 37}), width);
  }
  return project(gather(x, input(ir::Input::output_indices)), tiny_vocabulary);
}

Value random_graph(Random& random) {
  const std::int64_t half = random.between(1, 20);
  const std::int64_t width = 2 * half;
  std::vector<Value> values{
      gather(random_matrix(random, tiny_vocabulary, width), input(ir::Input::token_ids))};
  const auto pick = [&] {
    return values[random.chance() ? values.size() - 1 : random.between(0, std::ssize(values) - 1)];
  };
  const auto activation = [&] { return static_cast<Activation>(random.between(1, 4)); };
  const auto project = [&](const Value& x) {
    const Value weight = random_matrix(random, width, width);
    const Value product = linear(
        x, random.chance() ? reshape(random_matrix(random, 2 * width, half), width) : transpose(weight));
    return random.chance() ? product : random_matrix(random, 1, width) + product;
  };
  const auto next = [&](const Value& x, int layer) -> Value {
    const Value angles = to_float(input(ir::Input::positions)) * random_matrix(random, 1, half);
    switch (random.between(0, 13)) {
      case 0: return project(x) + pick();
      case 1: return activate(activation(), project(x));
      case 2: return project(x) * activate(activation(), project(x));
      case 3: return x / sqrt(row_sum(x * x) + ir::scalar(1));
      case 4: return (x - pick()) * (ir::scalar(0.5F) + ir::scalar(0.5F));
      case 5: return scale_heads(sin(x), cos(slice(x, {0, 2}))) + sin(x) * ir::scalar(0.25F);
      case 6: return slice(linear(x, random_matrix(random, width + 3, width)), {3, width + 3});
      case 7: return rope(x, cos(angles), sin(angles));
      case 8: return attention(project(x), project(x), project(x), {layer, half, 0.3F});
      case 9: return x / sqrt(head_sum(x * x, half) + ir::scalar(1)) * random_matrix(random, 1, half);
      case 10:
        return rope(x, cos(slice(angles, {0, (half + 1) / 2})), sin(slice(angles, {0, (half + 1) / 2})),
                    {width});
      case 11: return random_mixture(random, x, half + 2, {4, 2, random.chance(), activation()});
      case 12:
        return random_recurrent_layer(random, x, layer, {1, 2, 5, half, random.between(1, 4)},
                                      random.chance());
      default: return activate(activation(), x) + project(x);
    }
  };
  for (int layer = 0, layers = static_cast<int>(random.between(1, 10)); layer < layers; ++layer)
    values.push_back(next(pick(), layer));
  return gather(values.back() + pick(), input(ir::Input::output_indices));
}

ir::StepInputs random_sequences(Random& random, const std::vector<int>& lengths) {
  ir::StepInputs inputs;
  for (const int length : lengths) {
    for (int position = 0; position < length; ++position) {
      inputs.output_indices.push_back(static_cast<std::int32_t>(inputs.positions.size()));
      inputs.positions.push_back(position);
    }
  }
  inputs.token_ids = random.tokens(std::ssize(inputs.positions), tiny_vocabulary);
  return inputs;
}

}  // namespace pestle::test
