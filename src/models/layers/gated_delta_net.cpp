#include "models/layers/gated_delta_net.hpp"

#include <cmath>
#include <string_view>

#include "ir/ops/recurrence.hpp"
#include "models/layers/projections.hpp"
#include "models/layers/recurrent_parts.hpp"

namespace pestle::models {
namespace {

std::int64_t read_delta_head_size(const Config& config, std::string_view key) {
  return checked_state_side(config, key, config.size(key, 128));
}

/// Gives each head that Euclidean length.
Value with_length(const Value& x, std::int64_t head_size, double length) {
  return x * (ir::scalar(static_cast<float>(length)) / sqrt(head_sum(x * x, head_size) + ir::scalar(1e-6F)));
}

}  // namespace

GatedDeltaNet::GatedDeltaNet(const Transformer& model, Storage storage)
    : storage_(storage),
      heads_(model.config.size("linear_num_value_heads", 32)),
      key_heads_(model.config.size("linear_num_key_heads", 16)),
      key_size_(read_delta_head_size(model.config, "linear_key_head_dim")),
      value_size_(read_delta_head_size(model.config, "linear_value_head_dim")),
      taps_(read_taps(model.config, "linear_conv_kernel_dim", 4)),
      activation_(model.activation),
      epsilon_(model.epsilon) {
  if (heads_ % key_heads_ != 0)
    model.config.reject("linear_num_key_heads", "must divide linear_num_value_heads");
}

Value GatedDeltaNet::project(const Value& x, const Weights& w) const {
  const std::int64_t width = x->shape.columns;
  if (storage_ == Storage::apart) {
    return project_together(x, {{w["in_proj_qkv"], width, channels_},
                                {w["in_proj_z"], width, value_columns_},
                                {w["in_proj_b"], width, heads_},
                                {w["in_proj_a"], width, heads_}});
  }
  const Projection wide(w["in_proj_qkvz"], width, channels_ + value_columns_);
  const Projection narrow(w["in_proj_ba"], width, 2 * heads_);
  const std::int64_t group = heads_ / key_heads_;
  const std::int64_t values = 2 * key_size_;
  const std::int64_t gate = values + group * value_size_;
  return project_together(
      x, {wide.of_each_head(key_heads_, {0, key_size_}), wide.of_each_head(key_heads_, {key_size_, values}),
          wide.of_each_head(key_heads_, {values, gate}),
          wide.of_each_head(key_heads_, {gate, gate + group * value_size_}),
          narrow.of_each_head(key_heads_, {0, group}), narrow.of_each_head(key_heads_, {group, 2 * group})});
}

Value GatedDeltaNet::operator()(const Value& x, const Weights& w, int layer) const {
  const auto [unmixed, gate, rates, durations] =
      split_columns(project(x, w), channels_, value_columns_, heads_, heads_);
  const Value mixed = convolve(unmixed, w["conv1d"], taps_, no_bias, {layer, activation_});
  const auto [queries, keys, values] = split_columns(mixed, key_columns_, key_columns_, value_columns_);
  const Value recalled = ir::recurrence({.queries = with_length(queries, key_size_, 1 / std::sqrt(key_size_)),
                                         .keys = with_length(keys, key_size_, 1),
                                         .values = values,
                                         .decays = decays_over(time_steps(durations, w), w),
                                         .rates = activate(Activation::sigmoid, rates)},
                                        {.layer = layer, .key_size = key_size_, .corrects = true});
  const Value normed = head_norm(recalled, w["norm"].vector("weight", value_size_), epsilon_);
  return dense(normed * activate(Activation::silu, gate), w["out_proj"], x->shape.columns, no_bias);
}

}  // namespace pestle::models
