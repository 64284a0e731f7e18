// Random array programs, with every kind of operation. No step magnifies an error much.
#pragma once

#include <algorithm>

#include "arrays/view.hpp"
#include "ir/interpreter.hpp"
#include "support/random.hpp"

namespace pestle::graph {

class RandomProgram {
 public:
  explicit RandomProgram(int seed) : random_(seed) {
    Shape shape(random_.between(1, 4));
    for (std::int64_t& size : shape) size = random_.between(1, 6);
    // Some rows are longer than a vector, and a few are cut into pieces.
    if (random_.chance()) shape[below(shape.size())] += below(seed % 16 == 0 ? 1500 : 30);
    values_ = {leaf(shape, false)};
    for (auto steps = random_.between(1, 10); steps > 0; --steps) {
      const Array x = pick();
      values_.push_back(x.size() > 20'000 ? mean(x, Axes{0}) : next(x));
    }
    outputs = {values_.back()};
    while (below(3) == 0) outputs.push_back(pick());
  }

  std::vector<Values> given() const {
    std::vector<Values> all;
    all.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) all.emplace_back(arguments.at(std::to_string(i)));
    return all;
  }

  std::vector<Array> inputs;
  std::vector<Array> outputs;
  ir::ArgumentValues arguments;

 private:
  int below(std::size_t limit) {
    return static_cast<int>(random_.between(0, static_cast<std::int64_t>(limit) - 1));
  }
  Array pick() { return below(3) > 0 ? values_.back() : values_[below(values_.size())]; }

  Array leaf(const Shape& shape, bool is_constant, float deviation = 1) {
    std::vector<float> values = random_.normal(ir::product(shape), deviation);
    if (is_constant) return constant(std::move(values), shape);
    const std::string name = std::to_string(inputs.size());
    arguments[name] = std::move(values);
    return inputs.emplace_back(input(name, shape));
  }

  /// Something that broadcasts to `x`: an earlier value, one that is stored the other way round, or a smaller
  /// one.
  Array partner(const Array& x) {
    if (Array other = pick(); other.shape() == x.shape()) return other;
    Shape shape = x.shape();
    if (below(3) == 0) return transpose(leaf({shape.rbegin(), shape.rend()}, false));
    for (std::int64_t& size : shape) size = below(3) == 0 ? 1 : size;
    return leaf({shape.begin() + below(shape.size() + 1), shape.end()}, random_.chance());
  }

  Axes shuffled_axes(const Array& x) {
    Axes axes = all_axes(rank_of(x));
    for (std::size_t i = 1; i < axes.size(); ++i) std::swap(axes[i], axes[below(i + 1)]);
    return axes;
  }

  Array elementwise(const Array& x) {
    const Array y = partner(x);
    switch (below(9)) {
      case 0: return (x + y) * 0.5F;
      case 1: return tanh(y) * x;
      case 2: return x / sqrt(y * y + 1);
      case 3: return maximum(x, y);
      case 4: return minimum(y, -x);
      case 5: return log(abs(x) + 1) - sigmoid(y);
      case 6: return exp(-abs(x));
      case 7: return random_.chance() ? gelu(x, random_.chance()) : silu(relu(y) - x);
      default: return random_.chance() ? sin(x) : cos(x);
    }
  }

  Array rearranged(const Array& x, int axis) {
    const std::int64_t size = x.shape()[axis];
    switch (below(6)) {
      case 0: return transpose(x, shuffled_axes(x));
      case 1: return reshape(x, random_.chance() ? Shape{size, -1} : Shape{-1, 1, size});
      case 2: {
        const std::int64_t step_size = random_.between(1, 2);
        const std::int64_t count = 1 + below(ceil_div(size, step_size));
        return random_.chance() ? slice(x, axis, 0, count, step_size)
                                : slice(x, axis, size - 1, count, -step_size);
      }
      case 3: return concatenate({x, relu(x), leaf(x.shape(), random_.chance())}, axis);
      case 4: return pad(x, axis, below(3), below(3), 0.5F);
      default: return gather(x, indices({below(size), -1 - below(size), 0, below(size)}, {2, 2}), axis);
    }
  }

  Array reduced(const Array& x, int axis) {
    Axes axes = shuffled_axes(x);
    axes.resize(1 + below(axes.size()));
    switch (below(5)) {
      case 0: return mean(x, axes, random_.chance());
      case 1: return x - max(x, axes, true);
      case 2: return min(x, axes, random_.chance());
      case 3: return random_.chance() ? softmax(x, axis) : log_softmax(x, axis) * 0.25F;
      default:
        return random_.chance() ? layer_norm(x, {}, {}, 1)
                                : rms_norm(x, leaf({x.shape().back()}, true, 0.5F), 1);
    }
  }

  Array product(const Array& x) {
    const std::int64_t depth = x.shape().back();
    const std::int64_t outputs_wanted = 1 + below(below(4) == 0 ? 140 : 20);
    const float deviation = 1 / std::sqrt(static_cast<float>(depth));
    if (random_.chance()) {
      const auto layer = [&] {
        return linear(x, leaf({outputs_wanted, depth}, true, deviation), leaf({outputs_wanted}, true));
      };
      const Array first = layer();
      if (below(3) == 0) return silu(first) * layer() * 0.25F;
      return random_.chance() ? gelu(first) + leaf(first.shape(), false) : first - layer();
    }
    Shape shape(x.shape().begin(),
                x.shape().end() - (random_.chance() ? std::min(2, rank_of(x)) : rank_of(x)));
    shape.insert(shape.end(), {depth, outputs_wanted});
    return matmul(x, leaf(shape, random_.chance(), deviation));
  }

  Array windowed(const Array& x) {
    if (rank_of(x) != 4 || x.shape()[1] > 12) {
      Shape halo(1 + below(std::min(3, rank_of(x))));
      std::int64_t count = 1;
      for (std::int64_t& each : halo) count *= 2 * (each = below(halo.size() == 3 ? 2 : 3)) + 1;
      return stencil(x, random_.normal(count, 0.5F / static_cast<float>(count)), halo,
                     static_cast<Boundary>(below(5)), 1);
    }
    const Pair stride{1 + below(2), 1 + below(2)};
    if (below(3) == 0) return (random_.chance() ? max_pool2d : avg_pool2d)(x, {{2, 3}, stride, {1, 1}});
    const std::int64_t groups = random_.chance() ? 1 : x.shape()[1];
    const std::int64_t channels = groups * (1 + below(3));
    const Array y = conv2d(x, leaf({channels, x.shape()[1] / groups, 3, 2}, below(4) > 0, 0.1F), {},
                           {stride, {2, 1}, {1 + below(2), 1}, groups});
    const auto parameter = [&] { return leaf({channels}, true, 0.5F); };
    const std::array parameters{parameter(), parameter(), parameter(), parameter()};
    return batch_norm(y, parameters[0], abs(parameters[1]), parameters[2], parameters[3], 1);
  }

  Array next(const Array& x) {
    if (rank_of(x) == 0) return x + leaf({3}, false);
    const int axis = below(rank_of(x));
    switch (below(9)) {
      case 0:
      case 1: return rearranged(x, axis);
      case 2: return reduced(x, axis);
      case 3: return product(x);
      case 4: return windowed(x);
      default: return elementwise(x);
    }
  }

  test::Random random_;
  std::vector<Array> values_;
};

}  // namespace pestle::graph
