#include "formats/gguf/reordering.hpp"

#include <fmt/ranges.h>

#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace pestle::gguf {
namespace {

using Order = std::vector<std::int32_t>;

/// The stored place of each item, where the file has the two outer sides of [outer][inner][size] swapped.
/// `first` items that stay come before them.
Order swapped_order(std::int64_t outer, std::int64_t inner, std::int64_t size, std::int64_t first = 0) {
  Order order(first + outer * inner * size);
  std::iota(order.begin(), order.begin() + first, 0);
  for (std::int64_t i = 0; i < outer * inner * size; ++i) {
    const std::int64_t run = i / size;
    order[first + i] =
        static_cast<std::int32_t>(first + (run % inner * outer + run / inner) * size + i % size);
  }
  return order;
}

/// One layer's tensors. Each method does nothing for a tensor that the layer lacks.
class LayerOrder {
 public:
  LayerOrder(const Description& model, Tensors& tensors, int layer)
      : model_(model), tensors_(tensors), prefix_(fmt::format("blk.{}.", layer)) {}

  void restore() {
    const Architecture& architecture = model_.architecture();
    if (find("ssm_out.weight") != nullptr && architecture.has(Architecture::adds_one_to_norms))
      return restore_delta_net();
    const std::int64_t size = model_.head_size();
    const std::int64_t queries = model_.heads() * size;
    const std::int64_t keys = model_.kv_heads() * size;
    for (const std::string ending : {".weight", ".bias"}) {
      if (!architecture.has(Architecture::joins_projections))
        split("attn_qkv" + ending,
              {{"attn_q" + ending, queries}, {"attn_k" + ending, keys}, {"attn_v" + ending, keys}});
      if (!architecture.has(Architecture::interleaves_heads) || size % 2 != 0) continue;
      for (const auto& [name, count] : {std::pair{"attn_q", queries}, {"attn_k", keys}}) {
        reorder_outputs(name + ending, count, [&, count = count] {
          Order order(count);
          for (std::int64_t i = 0; i < count; ++i)
            order[i] = static_cast<std::int32_t>(i - i % size + i % (size / 2) * 2 + i % size / (size / 2));
          return order;
        });
      }
    }
  }

 private:
  Tensor* find(const std::string& name) const {
    const auto found = tensors_.find(prefix_ + name);
    return found == tensors_.end() ? nullptr : &found->second;
  }

  [[noreturn]] void reject(const std::string& name, std::string_view wanted) const {
    const Tensor& tensor = *find(name);
    fail("{}: tensor \"{}{}\" has shape {}, but the metadata calls for {}", tensor.file->path().string(),
         prefix_, name, tensor.shape, wanted);
  }

  /// The count is checked first, so the file's size bounds every order.
  Tensor* with_outputs(const std::string& name, double count) const {
    Tensor* const tensor = find(name);
    if (tensor != nullptr && (tensor->shape.size() > 2 || static_cast<double>(tensor->shape[0]) != count))
      reject(name, fmt::format("{:.0f} outputs", count));
    return tensor;
  }

  void split(const std::string& name, const std::vector<std::pair<std::string, std::int64_t>>& parts) {
    double total = 0;
    for (const auto& [own, count] : parts) total += static_cast<double>(count);
    const Tensor* const whole = with_outputs(name, total);
    if (whole == nullptr) return;
    const BlockType& type = *whole->rows.type;
    if (whole->shape.size() == 1 && type.weights != 1) reject(name, "floats");
    const std::int64_t output_bytes =
        (whole->shape.size() == 1 ? 1 : whole->shape[1] / type.weights) * type.bytes;
    Tensor part = *whole;
    for (const auto& [own, count] : parts) {
      part.shape[0] = count;
      if (!tensors_.emplace(prefix_ + own, part).second) reject(own, "it only as a part of " + name);
      part.data += count * output_bytes;
    }
    tensors_.erase(prefix_ + name);
  }

  void reorder_outputs(const std::string& name, std::int64_t count, const auto& make_order) const {
    Tensor* const tensor = with_outputs(name, static_cast<double>(count));
    if (tensor == nullptr) return;
    if (tensor->shape.size() == 2) {
      tensor->rows.row_order = make_order();
    } else {
      tensor->rows.run_order = make_order();
      tensor->rows.run_length = 1;
    }
  }

  /// Qwen3-Next has each key head's rates, and then its time steps.
  void split_by_key_head(std::int64_t key_heads, std::int64_t group) {
    const std::int64_t heads = key_heads * group;
    const Tensor* const both = with_outputs("ssm_ba.weight", 2.0 * static_cast<double>(heads));
    if (both == nullptr) return;
    const Order order = swapped_order(2, key_heads, group);
    for (const int part : {0, 1}) {
      Tensor own = *both;
      own.shape[0] = heads;
      own.rows.row_order.assign(order.begin() + part * heads, order.begin() + (part + 1) * heads);
      if (own.shape.size() != 2 ||
          !tensors_.emplace(prefix_ + (part == 0 ? "ssm_beta.weight" : "ssm_alpha.weight"), own).second)
        reject("ssm_ba.weight", "one matrix of rates and time steps");
    }
    tensors_.erase(prefix_ + "ssm_ba.weight");
  }

  void restore_delta_net() {
    const std::int64_t heads = model_.size("ssm.time_step_rank");
    const std::int64_t key_heads = model_.size("ssm.group_count");
    const std::int64_t values = model_.size("ssm.inner_size");
    if (heads % key_heads != 0 || values % heads != 0)
      model_.metadata().reject(model_.key("ssm.time_step_rank"),
                               "must be a multiple of the groups, and divide the inner size");
    const std::int64_t group = heads / key_heads;
    const std::int64_t keys = 2 * key_heads * model_.size("ssm.state_size");
    split("attn_qkv_gate.weight", {{"attn_qkv.weight", keys + values}, {"attn_gate.weight", values}});
    split("ssm_beta_alpha.weight", {{"ssm_beta.weight", heads}, {"ssm_alpha.weight", heads}});
    split_by_key_head(key_heads, group);
    if (!model_.architecture().has(Architecture::tiles_value_heads) || group == 1) return;

    const auto restore_heads = [&](const char* name, std::int64_t size, std::int64_t first = 0) {
      reorder_outputs(name, first + heads * size,
                      [&] { return swapped_order(key_heads, group, size, first); });
    };
    for (const char* name : {"attn_qkv.weight", "ssm_conv1d.weight"})
      restore_heads(name, values / heads, keys);
    restore_heads("attn_gate.weight", values / heads);
    for (const char* name : {"ssm_beta.weight", "ssm_alpha.weight", "ssm_a", "ssm_dt.bias"})
      restore_heads(name, 1);
    Tensor& out = *find("ssm_out.weight");
    if (out.shape.back() != values) reject("ssm_out.weight", fmt::format("{} inputs", values));
    out.rows.run_order = swapped_order(key_heads, group, 1);
    out.rows.run_length = values / heads;
  }

  const Description& model_;
  Tensors& tensors_;
  std::string prefix_;
};

}  // namespace

void restore_order(const Description& model, Tensors& tensors) {
  for (int layer = 0; layer < model.size("block_count"); ++layer) LayerOrder(model, tensors, layer).restore();
}

}  // namespace pestle::gguf
