#include "formats/foreign/module.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace pestle::foreign {

std::vector<std::string> names_before(const TensorMap& tensors, std::string_view ending) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(ending)) names.push_back(name.substr(0, name.size() - ending.size()));
  }
  return names;
}

Module::Module(TensorMap& tensors, std::string name, std::string_view ending, std::string_view type,
               std::size_t sides)
    : tensors_(tensors), name_(std::move(name)), codes_(tensors.at(name_ + std::string(ending))) {
  if (codes_.type_name != type || codes_.shape.size() != sides || codes_.bytes.empty())
    reject(ending, fmt::format("has type {} and shape {}, but must be {} with {} sides", codes_.type_name,
                               codes_.shape, type, sides));
  drop(ending);
}

void Module::reject(std::string_view ending, std::string_view problem) const {
  const auto found = tensors_.find(name_ + std::string(ending));
  fail("{}: tensor \"{}{}\" {}", (found != tensors_.end() ? found->second : codes_).file->path().string(),
       name_, ending, problem);
}

const Module::Shape& Module::shape_of(std::string_view ending) const {
  if (!has(ending)) reject(ending, "is missing, and the quantized weights need it");
  return tensors_.at(name_ + std::string(ending)).shape;
}

const StoredTensor& Module::take(std::string_view ending, const Shape& shape, std::string_view type) {
  if (shape_of(ending) != shape)
    reject(ending,
           fmt::format("has shape {}, but the quantized weights call for {}", shape_of(ending), shape));
  const StoredTensor& tensor = others_->emplace_back(tensors_.at(name_ + std::string(ending)));
  if (type.empty() ? !tensor.type || tensor.type == DType::i32 : tensor.type_name != type)
    reject(ending, fmt::format("has type {}, but must be {}", tensor.type_name,
                               type.empty() ? "F32, F16 or BF16" : type));
  drop(ending);
  return tensor;
}

void Module::put(const std::string& name, const BlockType& type, const Shape& shape,
                 decltype(BlockRows::gather) gather, std::string_view settings, std::int64_t place,
                 bool is_transposed) {
  BlockRows blocks{.type = &type, .version = fmt::format("{} {}", type.name, settings)};
  blocks.gather = [gather = std::move(gather), mapped = others_](
                      std::int64_t row, std::int64_t block, UnpackedBlock& out) { gather(row, block, out); };
  for (const StoredTensor& other : *others_) {
    if (other.file != codes_.file) blocks.version += other.file->version();
  }
  const CodedMatrix matrix{.coding = type.coding,
                           .rows = shape[0],
                           .columns = {0, shape[1]},
                           .stored_columns = shape[1],
                           .codes = codes_.bytes.data() + place,
                           .is_transposed = is_transposed,
                           .blocks = std::make_shared<const BlockRows>(std::move(blocks))};
  StoredTensor whole{.type_name = std::string(type.name),
                     .type = DType::f32,
                     .shape = shape,
                     .bytes = matrix.code_bytes(),
                     .file = codes_.file,
                     .coded = std::make_shared<const CodedMatrix>(matrix)};
  if (is_transposed) std::ranges::reverse(whole.shape);
  if (!tensors_.emplace(name, std::move(whole)).second)
    fail("{}: tensor \"{}\" is saved twice: as it is, and quantized", codes_.file->path().string(), name);
}

}  // namespace pestle::foreign
