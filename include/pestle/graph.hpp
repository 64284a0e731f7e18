// Networks and array programs of one's own, on the compiler and kernels that run models.
//
// These functions compute nothing: they describe. `Program` compiles the description, for fixed shapes.
// Arithmetic is fp32, broadcasting is NumPy's, and a negative axis counts from the end. Operands that do not
// fit are an `invalid_argument` that names the operation and their shapes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pestle/model.hpp"

namespace pestle::graph {

using Shape = std::vector<std::int64_t>;
using Axes = std::vector<int>;

/// Integers are for `gather`. They can be rearranged, but `pad` and arithmetic turn them into floats.
enum class Type : std::uint8_t { float32, int32 };

/// An immutable handle, which is cheap to copy.
class PESTLE_API Array {
 public:
  struct State;

  Array(float scalar);
  explicit Array(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  // With no moves, a handle is never empty.
  Array(const Array&) = default;
  Array& operator=(const Array&) = default;
  ~Array() = default;

  const Shape& shape() const;
  /// The number of values.
  std::int64_t size() const;
  Type type() const;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

/// Stands for an array that each run is given. The name is for messages.
PESTLE_API Array input(std::string name, Shape shape, Type type = Type::float32);
/// The values are in row-major order.
PESTLE_API Array constant(std::vector<float> values, Shape shape);
PESTLE_API Array indices(std::vector<std::int32_t> values, Shape shape);
/// The tensors of a safetensors file, a model's folder or a Hub id, as constants. The files are mapped.
PESTLE_API std::map<std::string, Array> load_weights(std::string_view source, const Observer& observer = {});

// Elementwise.

PESTLE_API Array operator+(const Array& a, const Array& b);
PESTLE_API Array operator-(const Array& a, const Array& b);
PESTLE_API Array operator*(const Array& a, const Array& b);
PESTLE_API Array operator/(const Array& a, const Array& b);
PESTLE_API Array operator-(const Array& x);
PESTLE_API Array maximum(const Array& a, const Array& b);
PESTLE_API Array minimum(const Array& a, const Array& b);
PESTLE_API Array abs(const Array& x);
PESTLE_API Array sqrt(const Array& x);
/// It is 0 below -87, where e^x is about to become subnormal.
PESTLE_API Array exp(const Array& x);
PESTLE_API Array log(const Array& x);
PESTLE_API Array sin(const Array& x);
PESTLE_API Array cos(const Array& x);
PESTLE_API Array tanh(const Array& x);
PESTLE_API Array sigmoid(const Array& x);
PESTLE_API Array relu(const Array& x);
PESTLE_API Array silu(const Array& x);
/// With `approximate`, the form that has a tanh.
PESTLE_API Array gelu(const Array& x, bool approximate = false);

// Rearranging.

/// One size may be -1.
PESTLE_API Array reshape(const Array& x, Shape shape);
/// By default the axes are reversed.
PESTLE_API Array transpose(const Array& x, const std::optional<Axes>& axes = std::nullopt);
/// `count` indices along an axis, from `start` on and `step` apart. The step may be negative.
PESTLE_API Array slice(const Array& x, int axis, std::int64_t start, std::int64_t count,
                       std::int64_t step = 1);
PESTLE_API Array concatenate(const std::vector<Array>& parts, int axis = 0);
PESTLE_API Array pad(const Array& x, int axis, std::int64_t before, std::int64_t after, float fill = 0);
/// NumPy's `take`. A run that meets an index out of range throws.
PESTLE_API Array gather(const Array& x, const Array& positions, int axis = 0);

// Reductions.

/// One axis, several, or by default all.
struct Along {
  Along() = default;
  Along(int axis) : axes(Axes{axis}) {}
  Along(std::initializer_list<int> list) : axes(list) {}
  Along(Axes list) : axes(std::move(list)) {}

  std::optional<Axes> axes;
};

PESTLE_API Array sum(const Array& x, const Along& along = {}, bool keep_axes = false);
PESTLE_API Array mean(const Array& x, const Along& along = {}, bool keep_axes = false);
PESTLE_API Array max(const Array& x, const Along& along = {}, bool keep_axes = false);
PESTLE_API Array min(const Array& x, const Along& along = {}, bool keep_axes = false);

// Layers, with PyTorch's layouts.

/// NumPy's: leading axes broadcast, and either operand may be a vector.
PESTLE_API Array matmul(const Array& a, const Array& b);
/// The weight is outputs x inputs.
PESTLE_API Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias = std::nullopt);
PESTLE_API Array softmax(const Array& x, int axis = -1);
PESTLE_API Array log_softmax(const Array& x, int axis = -1);
/// These two go over as many last axes as the weight has, or over one.
PESTLE_API Array layer_norm(const Array& x, const std::optional<Array>& weight = std::nullopt,
                            const std::optional<Array>& bias = std::nullopt, float epsilon = 1e-5F);
PESTLE_API Array rms_norm(const Array& x, const std::optional<Array>& weight = std::nullopt,
                          float epsilon = 1e-6F);
/// With stored statistics, along axis 1. It is folded into constant weights before it, if nothing else reads
/// their product.
PESTLE_API Array batch_norm(const Array& x, const Array& running_mean, const Array& running_variance,
                            const Array& weight, const Array& bias, float epsilon = 1e-5F);

/// A height and a width.
using Pair = std::array<std::int64_t, 2>;

struct Convolution {
  Pair stride{1, 1};
  Pair padding{0, 0};
  Pair dilation{1, 1};
  std::int64_t groups = 1;
};

struct Pooling {
  Pair size{2, 2};
  std::optional<Pair> stride;  ///< By default the size.
  Pair padding{0, 0};
};

/// `x` is batch x channels x height x width, and the weight is outputs x (channels / groups) x height x
/// width.
PESTLE_API Array conv2d(const Array& x, const Array& weight, const std::optional<Array>& bias = std::nullopt,
                        const Convolution& options = {});
PESTLE_API Array max_pool2d(const Array& x, const Pooling& options = {});
/// Padding counts, as zeros.
PESTLE_API Array avg_pool2d(const Array& x, const Pooling& options = {});

// Stencils.

/// What lies beyond an end, as in NumPy's `pad`. With `valid`, the halo is the array's own rim, and the
/// result leaves it out.
enum class Boundary : std::uint8_t { constant, edge, wrap, reflect, symmetric, valid };

/// At each point, the value at that point plus `offsets`, which are for the last axes. Any boundary but
/// `valid`.
PESTLE_API Array shift(const Array& x, const Shape& offsets, Boundary boundary = Boundary::constant,
                       float fill = 0);
/// The weighted sum of each point's neighbours, along the last axes. `weights` has 2 * halo + 1 of them along
/// each, in row-major order with the point in the middle. Zeros cost nothing.
PESTLE_API Array stencil(const Array& x, const std::vector<float>& weights, const Shape& halo,
                         Boundary boundary = Boundary::constant, float fill = 0);

/// An input's values, in row-major order. They are read in place.
struct Values {
  /// A vector, a span or an array, of `float` or of `std::int32_t`.
  template <std::ranges::contiguous_range All, class T = std::ranges::range_value_t<All>>
    requires(std::is_same_v<T, float> || std::is_same_v<T, std::int32_t>)
  Values(const All& all)
      : data(std::ranges::data(all)),
        size(std::ranges::size(all)),
        type(std::is_same_v<T, float> ? Type::float32 : Type::int32) {}

  const void* data;
  std::size_t size;
  Type type;
};

/// What `pestle profile` prints and writes.
struct Profile {
  std::string table;
  std::string json;
  std::string trace;
  std::string html;
};

/// Its results have the same bits whatever the threads, instruction set, tuning or JIT; a GPU's are close to
/// those. Calls from several threads take turns.
class PESTLE_API Program {
 public:
  /// Of `options` it uses `device`, `isa`, `threads`, `share_threads`, `jit` and the observer.
  static Program compile(const std::vector<Array>& inputs, const std::vector<Array>& outputs,
                         const LoadOptions& options = {});

  Program(Program&& other) noexcept;
  Program& operator=(Program&& other) noexcept;
  ~Program();

  /// Writes each output in place, in row-major order. An output must overlap no other array.
  void run(const std::vector<Values>& inputs, const std::vector<std::span<float>>& outputs);
  std::vector<std::vector<float>> run(const std::vector<Values>& inputs);

  /// As `pestle explain` does.
  std::string explain(bool full = false) const;
  std::string explain_as_json() const;
  /// Its fused regions as one file of source code. `language` is `cuda`, `hip` or `triton`.
  std::string emit(std::string_view language) const;
  Profile profile(const std::vector<Values>& inputs, int repetitions = 5);

  struct State;

 private:
  explicit Program(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace pestle::graph
