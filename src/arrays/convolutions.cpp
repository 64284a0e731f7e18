// Images are stored with their channels last, whatever their axes say. A convolution is then a product whose
// rows are pixels, and a network changes its layout only at its two ends.
#include <algorithm>
#include <limits>

#include "arrays/view.hpp"

namespace pestle::graph {
namespace {

/// Batch x height x width x taps x channels.
Array windows(const Check& check, const Array& x, Pair size, const Convolution& options, float fill) {
  const auto is_within = [](const Pair& pair, std::int64_t least) {
    return std::ranges::min(pair) >= least &&
           std::ranges::max(pair) <= std::numeric_limits<std::int32_t>::max();
  };
  check.require(is_within(size, 1) && is_within(options.stride, 1) && is_within(options.dilation, 1) &&
                    is_within(options.padding, 0),
                "sizes, strides and dilations must be from 1 to 2^31 - 1, and padding from 0");
  const Array pixels = transpose(x, Axes{0, 2, 3, 1});
  Array padded = make_array(as_matrix(pixels), ir::Layout::dense(pixels.shape()), x.state().is_constant);
  for (const int side : {1, 0})
    padded = pad(padded, 1 + side, options.padding.at(side), options.padding.at(side), fill);

  ir::Layout layout = permuted(padded.state().layout, {0, 1, 2, 1, 2, 3});
  for (const int side : {0, 1}) {
    const std::int64_t spare = layout.sizes[1 + side] - 1 - (size.at(side) - 1) * options.dilation.at(side);
    check.require(spare >= 0, "the window is larger than the padded image");
    layout.sizes[1 + side] = spare / options.stride.at(side) + 1;
    layout.sizes[3 + side] = size.at(side);
    if (layout.sizes[1 + side] > 1) layout.strides[1 + side] *= options.stride.at(side);
    if (size.at(side) > 1) layout.strides[3 + side] *= options.dilation.at(side);
  }
  const Shape sizes = check.result(layout.sizes);
  return make_array(rearrange(padded.state().storage, layout),
                    ir::Layout::dense({sizes[0], sizes[1], sizes[2], sizes[3] * sizes[4], sizes[5]}),
                    x.state().is_constant);
}

Array channels_first(const Array& pixels) { return transpose(pixels, Axes{0, 3, 1, 2}); }

/// Pixels x outputs, from `patches` and from `filters` of outputs x taps x a group's channels.
Array filter(const Array& patches, const Array& filters, std::int64_t groups) {
  const std::int64_t outputs = filters.shape()[0];
  const std::int64_t taps = filters.shape()[1];
  const std::int64_t channels = filters.shape()[2];
  if (groups == 1) return linear(reshape(patches, {-1, taps * channels}), reshape(filters, {outputs, -1}));
  if (outputs == groups && channels == 1)
    return sum(reshape(patches, {-1, taps, groups}) * transpose(reshape(filters, {groups, taps})), Axes{1});
  const Array grouped = transpose(reshape(patches, {-1, taps, groups, channels}), Axes{2, 0, 1, 3});
  const Array products = matmul(reshape(grouped, {groups, -1, taps * channels}),
                                transpose(reshape(filters, {groups, outputs / groups, -1}), Axes{0, 2, 1}));
  return transpose(products, Axes{1, 0, 2});
}

Array pooling_windows(std::string_view name, const Array& x, const Pooling& options, float fill) {
  const Check check(name, {x.shape(), {options.size[0], options.size[1]}});
  check.require(rank_of(x) == 4, "the input must be batch x channels x height x width");
  check.require(options.padding[0] <= options.size[0] / 2 && options.padding[1] <= options.size[1] / 2,
                "the padding can be at most half of the window");
  return windows(check, x, options.size, {options.stride.value_or(options.size), options.padding}, fill);
}

}  // namespace

Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias,
             const Convolution& options) {
  const Check check("conv2d", {x.shape(), weight.shape()});
  check.require(rank_of(x) == 4 && rank_of(weight) == 4, "both need four axes");
  const Shape& sizes = weight.shape();
  check.require(options.groups >= 1 && sizes[0] % options.groups == 0 && x.shape()[1] % options.groups == 0,
                "the groups must divide the channels and the outputs");
  check.require(x.shape()[1] / options.groups == sizes[1],
                "the weight's second axis must be the channels of a group");
  if (bias) {
    Check("conv2d", {sizes, bias->shape()})
        .require(bias->shape() == Shape{sizes[0]}, "the bias needs one value for each output");
  }
  const Array patches = windows(check, x, {sizes[2], sizes[3]}, options, 0);
  const Array filters = reshape(transpose(weight, Axes{0, 2, 3, 1}), {sizes[0], -1, sizes[1]});
  const Array pixels = reshape(filter(patches, filters, options.groups),
                               {patches.shape()[0], patches.shape()[1], patches.shape()[2], sizes[0]});
  return channels_first(bias ? pixels + *bias : pixels);
}

Array max_pool2d(const Array& x, const Pooling& options) {
  return channels_first(
      max(pooling_windows("max_pool2d", x, options, -std::numeric_limits<float>::infinity()), Axes{3}));
}

Array avg_pool2d(const Array& x, const Pooling& options) {
  return channels_first(mean(pooling_windows("avg_pool2d", x, options, 0), Axes{3}));
}

}  // namespace pestle::graph
