// A model's config and weights: a folder's, with one safetensors file or with shards, or a GGUF file's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "base/file.hpp"
#include "base/matrix_view.hpp"
#include "formats/config.hpp"

namespace pestle {

struct CodedMatrix;
struct LowRankUpdate;

/// A row-major tensor inside a mapped file. Its bytes may have any alignment.
struct StoredTensor {
  std::string type_name;      ///< As the file's header spells it.
  std::optional<DType> type;  ///< Set for the types that weights may have: F32, F16 and BF16.
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const LowRankUpdate> update;  ///< What an adapter adds to the bytes.
  bool is_resized = false;  ///< An adapter's token table, whose rows overrule the config's vocabulary.
  /// Set if it is quantized, or stored in another order. `bytes` are then its codes, and `type` is what they
  /// decode to.
  std::shared_ptr<const CodedMatrix> coded;
  /// Set if the file has it in another form. They stand in for `bytes`.
  std::shared_ptr<const std::vector<float>> values;
  /// Set if the file has a matrix in two halves. All but `shape` and `update` are then the upper half's.
  std::shared_ptr<const StoredTensor> lower_half;
  /// 2 for a matrix whose columns take turns with another's.
  std::int64_t column_step = 1;
};

/// Of a vector or a matrix of floats. A convolution's filters count as rows.
MatrixView view_of(const StoredTensor& tensor);

/// A copy of the tensor's values, whose type the caller has checked.
template <class Value>
std::vector<Value> values_of(const StoredTensor& tensor) {
  std::vector<Value> values(tensor.bytes.size() / sizeof(Value));
  std::ranges::copy(tensor.bytes, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

using TensorMap = std::map<std::string, StoredTensor, std::less<>>;

/// Whether any has codes that another tool made.
bool has_foreign_codes(const TensorMap& tensors);

/// config.json, or what a GGUF file has in its place.
std::string read_model_config_text(const std::filesystem::path& model);
Config read_model_config(const std::filesystem::path& model);

/// Maps and validates the weights that config.json names, else `model.safetensors` or an index's shards.
/// A folder with only other kinds of weights is an error that says what was found.
TensorMap open_checkpoint(const std::filesystem::path& folder);

}  // namespace pestle
