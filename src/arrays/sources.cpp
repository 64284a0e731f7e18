// Where arrays come from.
#include <fmt/core.h>

#include "arrays/view.hpp"
#include "base/error.hpp"
#include "formats/model_folder.hpp"
#include "formats/safetensors.hpp"
#include "ir/constant_values.hpp"

namespace pestle::graph {
namespace {

ir::Shape matrix_shape(const Shape& shape) {
  const std::int64_t columns = shape.empty() ? 1 : shape.back();
  return {{.count = ir::product(shape) / columns}, columns};
}

Array from_argument(ir::Argument argument, Shape shape) {
  argument.shape = matrix_shape(shape);
  return make_array(make(ir::Op::argument, {}, std::make_shared<const ir::Argument>(std::move(argument))),
                    ir::Layout::dense(std::move(shape)), false);
}

void require_count(std::string_view operation, const Shape& shape, std::int64_t count) {
  const Check check(operation, {shape});
  if (ir::product(check.result(shape)) != count) check.refuse(fmt::format("{} values were given", count));
}

/// Nothing if an integer does not fit.
template <class Stored, class Wanted>
std::optional<std::vector<Wanted>> convert(const StoredTensor& tensor) {
  std::vector<Wanted> values;
  for (std::size_t at = 0; at < tensor.bytes.size(); at += sizeof(Stored)) {
    const auto value = load_unaligned<Stored>(&tensor.bytes[at]);
    values.push_back(static_cast<Wanted>(value));
    if (std::is_integral_v<Wanted> && values.back() != value) return std::nullopt;
  }
  return values;
}

std::optional<Array> from_tensor(const std::string& name, const StoredTensor& tensor) {
  if (tensor.bytes.empty()) return std::nullopt;
  if (tensor.coded) {
    const ir::Constant coded = ir::with_codes({.file = tensor.file, .name = name}, *tensor.coded);
    ThreadPool alone(1);
    const ir::LoadedMatrix decoded(coded, DType::f32, alone);
    std::vector<float> values(tensor.shape[0] * tensor.shape[1]);
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = decoded.view().at(i / tensor.shape[1], i % tensor.shape[1]);
    return constant(std::move(values), tensor.shape);
  }
  if (tensor.type) {
    const auto [rows, columns] = matrix_shape(Check(name, {tensor.shape}).result(tensor.shape));
    const MatrixView view{*tensor.type, tensor.bytes.data(), rows.count, columns, columns};
    return make_array(make(ir::Op::constant, {}, ir::Constant{view, tensor.file, nullptr, name}),
                      ir::Layout::dense(tensor.shape), true);
  }
  if (tensor.type_name == "F64") return constant(*convert<double, float>(tensor), tensor.shape);
  std::optional<std::vector<std::int32_t>> integers;
  if (tensor.type_name == "I32") integers = convert<std::int32_t, std::int32_t>(tensor);
  if (tensor.type_name == "I64") integers = convert<std::int64_t, std::int32_t>(tensor);
  return integers ? std::optional(indices(*std::move(integers), tensor.shape)) : std::nullopt;
}

}  // namespace

Array::Array(float scalar) : Array(constant({scalar}, {})) {}

const Shape& Array::shape() const { return state_->layout.sizes; }
std::int64_t Array::size() const { return state_->layout.count(); }
Type Array::type() const { return state_->storage->type == DType::i32 ? Type::int32 : Type::float32; }

Array input(std::string name, Shape shape, Type type) {
  Check("input", {shape}).result(shape);
  return from_argument({.name = std::move(name), .type = type == Type::int32 ? DType::i32 : DType::f32},
                       std::move(shape));
}

Array constant(std::vector<float> values, Shape shape) {
  require_count("constant", shape, std::ssize(values));
  const ir::Value matrix = ir::constant(std::move(values), matrix_shape(shape).rows.count);
  return make_array(matrix, ir::Layout::dense(std::move(shape)), true);
}

Array indices(std::vector<std::int32_t> values, Shape shape) {
  require_count("indices", shape, std::ssize(values));
  return from_argument({.name = "indices", .type = DType::i32, .integers = std::move(values)},
                       std::move(shape));
}

std::map<std::string, Array> load_weights(std::string_view source, const Observer& observer) {
  std::error_code error;
  const bool is_file = std::filesystem::is_regular_file(source, error) || source.ends_with(".safetensors");
  const TensorMap tensors =
      is_file && !std::filesystem::is_directory(source, error)
          ? read_safetensors(source)
          : open_checkpoint(find_model_folder(source, {.parts = ModelParts::weights}, observer));
  std::map<std::string, Array> weights;
  for (const auto& [name, tensor] : tensors) {
    if (const std::optional<Array> array = from_tensor(name, tensor)) {
      weights.emplace(name, *array);
    } else {
      observer.warn(
          fmt::format("{}: tensor \"{}\", {} {}, is left out: an array has one value or more, which are "
                      "floats of 16 bits or more, or integers that fit 32",
                      source, name, tensor.type_name, describe(tensor.shape)));
    }
  }
  return weights;
}

}  // namespace pestle::graph
