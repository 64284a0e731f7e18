
#include "ir/norms.hpp"
#include "arrays/view.hpp"

namespace pestle::graph {
namespace {

Array below_maximum(std::string_view name, const Array& x, int axis) {
  return x - max(x, Axes{Check(name, {x.shape()}).axis(axis, rank_of(x))}, true);
}

/// Averages over the last axes of `x`, which any of the parameters must have for its shape.
auto normalized_mean(std::string_view name, const Array& x, const std::optional<Array>& weight,
                     const std::optional<Array>& bias) {
  const int count = weight ? rank_of(*weight) : bias ? rank_of(*bias) : 1;
  for (const std::optional<Array>& parameter : {weight, bias}) {
    if (!parameter) continue;
    Check(name, {x.shape(), parameter->shape()})
        .require(count >= 1 && count <= rank_of(x) &&
                     parameter->shape() == Shape(x.shape().end() - count, x.shape().end()),
                 "a weight or a bias must have the shape of the last axes");
  }
  Check(name, {x.shape()}).require(rank_of(x) > 0, "it needs an axis");
  const Axes all = all_axes(rank_of(x));
  return
      [axes = Axes(all.end() - count, all.end())](const Array& values) { return mean(values, axes, true); };
}

Array weighted(const Array& x, const std::optional<Array>& weight) { return weight ? x * *weight : x; }

}  // namespace

Array softmax(const Array& x, int axis) {
  const Array powers = exp(below_maximum("softmax", x, axis));
  return powers * (1 / sum(powers, Axes{axis}, true));
}

Array log_softmax(const Array& x, int axis) {
  const Array lowered = below_maximum("log_softmax", x, axis);
  return lowered - log(sum(exp(lowered), Axes{axis}, true));
}

Array layer_norm(const Array& x, const std::optional<Array>& weight, const std::optional<Array>& bias,
                 float epsilon) {
  const Array scaled =
      weighted(ir::unit_variance(x, normalized_mean("layer_norm", x, weight, bias), epsilon), weight);
  return bias ? scaled + *bias : scaled;
}

Array rms_norm(const Array& x, const std::optional<Array>& weight, float epsilon) {
  return weighted(ir::unit_mean_square(x, normalized_mean("rms_norm", x, weight, std::nullopt), epsilon),
                  weight);
}

Array batch_norm(const Array& x, const Array& running_mean, const Array& running_variance,
                 const Array& weight, const Array& bias, float epsilon) {
  for (const Array& parameter : {running_mean, running_variance, weight, bias}) {
    Check("batch_norm", {x.shape(), parameter.shape()})
        .require(rank_of(x) >= 2 && parameter.shape() == Shape{x.shape()[1]},
                 "each parameter needs a value for every channel");
  }
  Shape channels(rank_of(x) - 1, 1);
  channels[0] = x.shape()[1];
  const Array scale = weight / sqrt(running_variance + epsilon);
  return x * reshape(scale, channels) + reshape(bias - running_mean * scale, channels);
}

}  // namespace pestle::graph
