// A GGUF model's metadata and shapes, read as the config.json that it was made from.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/architecture.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/json.hpp"

namespace pestle::gguf {

class Description {
 public:
  Description(const Header& header, const Tensors& tensors);

  const Architecture& architecture() const { return architecture_; }
  const Config& metadata() const { return metadata_; }
  /// The keys below leave out the architecture's name, with which the file's own start.
  std::string key(std::string_view name) const;
  template <class T>
  std::optional<T> find(std::string_view name) const {
    return metadata_.find<T>(key(name));
  }
  std::int64_t size(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt) const {
    return metadata_.size(key(name), fallback);
  }
  /// Copies a value to the config, if the file has it.
  template <class T>
  void copy(std::string_view name, Json& config, const char* config_key) const {
    if (const std::optional<T> value = find<T>(name)) config[config_key] = *value;
  }

  /// Leaves out those that only guess further tokens.
  int layers() const { return layers_; }
  std::int64_t width() const { return size("embedding_length"); }
  std::int64_t heads() const { return size("attention.head_count"); }
  std::int64_t kv_heads() const;
  std::int64_t head_size() const { return size("attention.key_length", width() / heads()); }

  bool has(std::string_view tensor) const { return tensors_.contains(tensor); }
  bool has_in_layer(int layer, std::string_view tensor) const;
  /// Of a matrix, or of one expert's. It is 0 if there is none.
  std::int64_t rows(std::string_view tensor) const;
  /// The same, in the first layer that has it.
  std::int64_t rows_in_layers(std::string_view tensor) const;

  /// The `rope_parameters` of the layers that see the whole text.
  Json rope() const;
  Json config() const;

 private:
  std::vector<float> rope_factors(std::string_view tensor) const;
  void add_pooling(Json& config) const;

  const Config& metadata_;
  const Tensors& tensors_;
  const Architecture& architecture_;
  int layers_ = 0;
};

}  // namespace pestle::gguf
