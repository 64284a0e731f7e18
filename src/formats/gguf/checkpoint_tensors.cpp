#include "formats/gguf/checkpoint_tensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/matrix_view.hpp"
#include "formats/fused_experts.hpp"
#include "formats/gguf/reordering.hpp"

namespace pestle::gguf {
namespace {

constexpr auto usual_names = std::to_array<Renaming>({
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"blk.*.attn_norm", "model.layers.*.input_layernorm"},
    {"blk.*.attn_q", "model.layers.*.self_attn.q_proj"},
    {"blk.*.attn_k", "model.layers.*.self_attn.k_proj"},
    {"blk.*.attn_v", "model.layers.*.self_attn.v_proj"},
    {"blk.*.attn_output", "model.layers.*.self_attn.o_proj"},
    {"blk.*.attn_q_norm", "model.layers.*.self_attn.q_norm"},
    {"blk.*.attn_k_norm", "model.layers.*.self_attn.k_norm"},
    {"blk.*.ffn_norm", "model.layers.*.post_attention_layernorm"},
    {"blk.*.ffn_gate", "model.layers.*.mlp.gate_proj"},
    {"blk.*.ffn_up", "model.layers.*.mlp.up_proj"},
    {"blk.*.ffn_down", "model.layers.*.mlp.down_proj"},
    {"blk.*.ffn_gate_inp", "model.layers.*.mlp.gate"},
    {"blk.*.ffn_gate_exps", "model.layers.*.mlp.experts.*.gate_proj"},
    {"blk.*.ffn_up_exps", "model.layers.*.mlp.experts.*.up_proj"},
    {"blk.*.ffn_down_exps", "model.layers.*.mlp.experts.*.down_proj"},
    // The config has these.
    {"rope_freqs", ""},
    {"rope_factors_long", ""},
    {"rope_factors_short", ""},
    // Older converters saved what follows from the metadata.
    {"blk.*.attn_rot_embd", ""},
});

/// Each takes about a kilobyte as a tensor of its own, however small it is.
constexpr std::size_t max_parts = 1 << 18;

std::int64_t count_of(const Tensor& tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies{});
}

std::int64_t bytes_of(const Tensor& tensor) {
  return count_of(tensor) / tensor.rows.type->weights * tensor.rows.type->bytes;
}

class Restorer {
 public:
  explicit Restorer(const Description& model) : model_(model), architecture_(model.architecture()) {}

  void add(const std::string& name, const Tensor& tensor) {
    name_ = name;
    tensor_ = tensor;
    int layer = 0;
    std::string pattern = name;
    if (name.starts_with("blk.")) {
      const char* const end = std::from_chars(&name[4], name.data() + name.size(), layer).ptr;
      pattern = std::string("blk.*") + end;
    }
    if (pattern == "blk.*.ffn_gate_up_exps.weight") {
      return add_experts(
          {rename("blk.*.ffn_gate_exps.weight", layer), rename("blk.*.ffn_up_exps.weight", layer)});
    }
    const std::string own = rename(pattern, layer);
    if (own.find('*') != std::string::npos) return add_experts({own});
    if (!own.empty()) put(own, restore(pattern));
  }

  TensorMap take() { return std::move(tensors_); }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail("{}: tensor \"{}\", of type {} and shape {}, {}", tensor_.file->path().string(), name_,
         tensor_.rows.type->name, tensor_.shape, problem);
  }

  std::string rename(std::string_view pattern, int layer) const {
    for (const std::span<const Renaming> names :
         {architecture_.renamings, std::span<const Renaming>(usual_names)}) {
      for (const auto& [stored, module] : names) {
        if (!pattern.starts_with(stored)) continue;
        const std::string_view ending = pattern.substr(stored.size());
        if (!ending.empty() && ending != ".weight" && ending != ".bias") continue;
        if (module.empty()) return "";
        std::string name = std::string(module).append(ending);
        if (layer < model_.layers()) return with_number(name, layer);
        // The last layers belong to the prediction head.
        if (name.starts_with("model.")) name.replace(0, 5, "mtp");
        return with_number(name, layer - model_.layers());
      }
    }
    reject(fmt::format("is not one that Pestle's {} has", architecture_.name));
  }

  void put(const std::string& name, StoredTensor stored) {
    if (tensors_.size() >= max_parts)
      reject(fmt::format("takes the model over its limit of {} matrices", max_parts));
    const auto [place, is_new] = tensors_.try_emplace(name, stored);
    if (is_new) return;
    StoredTensor& upper = place->second;
    if (!name.ends_with("input_linear.weight") || upper.lower_half || upper.shape != stored.shape ||
        stored.shape.size() != 2)
      reject(fmt::format("does not go with another that stands for \"{}\"", name));
    upper.shape[0] *= 2;
    upper.lower_half = std::make_shared<const StoredTensor>(std::move(stored));
  }

  /// Each expert's rows are those of `names` in turn.
  void add_experts(const std::vector<std::string>& names) {
    std::vector<std::int64_t> shape = tensor_.shape;
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    if (shape.size() != 3 || shape[0] > max_experts || shape[1] % std::ssize(names) != 0)
      reject(fmt::format("must have a matrix for each of 1 to {} experts", max_experts));
    Tensor part = tensor_;
    part.shape = {shape[1] / std::ssize(names), shape[2]};
    for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
      for (const std::string& name : names) {
        put(with_number(name, expert), as_stored(part, architecture_.has(Architecture::transposes_experts)));
        part.data += bytes_of(part);
      }
    }
  }

  /// A small tensor whose values are worked out from the file's.
  StoredTensor computed(std::vector<std::int64_t> shape, const auto& undo) const {
    if (tensor_.rows.type->coding.quantized() || tensor_.shape.size() > 2)
      reject("must be a vector or a matrix of floats");
    const BlockRows& order = tensor_.rows;
    const std::int64_t columns = tensor_.shape.back();
    const MatrixView view{order.type->decoded, tensor_.data, count_of(tensor_) / columns, columns, columns};
    auto values = std::make_shared<std::vector<float>>(count_of(tensor_));
    for (std::int64_t i = 0; i < std::ssize(*values); ++i) {
      const std::int64_t row = order.row_order.empty() ? i / columns : order.row_order[i / columns];
      (*values)[i] = undo(view.at(row, order.stored_column(i % columns)));
    }
    return {.type_name = "F32",
            .type = DType::f32,
            .shape = std::move(shape),
            .bytes = {tensor_.data, static_cast<std::size_t>(bytes_of(tensor_))},
            .file = tensor_.file,
            .values = std::move(values)};
  }

  StoredTensor restore(std::string_view pattern) {
    const std::vector<std::int64_t> flat{count_of(tensor_)};
    const std::vector<std::int64_t>& shape = tensor_.shape;
    if (pattern.ends_with(".ssm_a"))
      return computed(flat, [](float value) { return static_cast<float>(math::log(-double{value})); });
    if (pattern.ends_with(".ssm_d") || pattern.ends_with(".ssm_norm.weight"))
      return computed(flat, std::identity{});
    if (pattern.ends_with(".ssm_conv1d.weight") || pattern.ends_with(".shortconv.conv.weight"))
      return computed({flat[0] / shape.back(), 1, shape.back()}, std::identity{});
    if (pattern.ends_with("norm.weight") && architecture_.has(Architecture::adds_one_to_norms))
      return computed(flat, [](float value) { return value - 1; });
    // These have a matrix for each head.
    if (shape.size() == 3 && (pattern.ends_with(".attn_k_b.weight") || pattern.ends_with(".attn_v_b.weight")))
      tensor_.shape = {shape[0] * shape[1], shape[2]};
    // A matrix of one row may have lost that side.
    if (shape.size() == 1 &&
        (pattern == "token_types.weight" || pattern.ends_with(".ffn_gate_inp_shexp.weight")))
      tensor_.shape.insert(tensor_.shape.begin(), 1);
    return as_stored(tensor_, architecture_.has(Architecture::transposes) && pattern.starts_with("blk.") &&
                                  shape.size() == 2);
  }

  const Description& model_;
  const Architecture& architecture_;
  TensorMap tensors_;
  /// The one that is being added.
  std::string name_;
  Tensor tensor_;
};

}  // namespace

std::string with_number(std::string name, std::int64_t number) {
  const std::size_t star = name.find('*');
  return star == std::string::npos ? name : name.replace(star, 1, std::to_string(number));
}

StoredTensor as_stored(const Tensor& tensor, bool is_transposed) {
  const BlockRows& rows = tensor.rows;
  StoredTensor stored{.type_name = std::string(rows.type->name),
                      .type = rows.type->decoded,
                      .shape = tensor.shape,
                      .bytes = {tensor.data, static_cast<std::size_t>(bytes_of(tensor))},
                      .file = tensor.file};
  if (!rows.type->coding.quantized() && rows.row_order.empty() && rows.run_order.empty() && !is_transposed)
    return stored;
  const std::int64_t columns = tensor.shape.back();
  stored.coded =
      std::make_shared<const CodedMatrix>(CodedMatrix{.coding = rows.type->coding,
                                                      .rows = count_of(tensor) / columns,
                                                      .columns = {0, columns},
                                                      .stored_columns = columns,
                                                      .codes = tensor.data,
                                                      .is_transposed = is_transposed,
                                                      .blocks = std::make_shared<const BlockRows>(rows)});
  if (is_transposed) std::ranges::reverse(stored.shape);
  return stored;
}

TensorMap checkpoint_tensors(const Description& model, Tensors tensors) {
  restore_order(model, tensors);
  Restorer restorer(model);
  for (const auto& [name, tensor] : tensors) restorer.add(name, tensor);
  return restorer.take();
}

}  // namespace pestle::gguf
