// What a listing says of a model, which need not be loaded.
#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "server/served_model.hpp"

namespace pestle::server {

struct ModelCard {
  std::string name;
  std::vector<std::string> aliases;
  ModelKind kind = ModelKind::decoder;
  std::filesystem::path path;  ///< Its folder or GGUF file, which clients should not be told.
  std::uint64_t disk_bytes = 0;
  std::time_t modified = 0;
  bool takes_pictures = false;

  // Empty or 0 where only loading would tell.
  std::string family;
  std::int64_t parameters = 0;
  std::string weight_type;
  int context = 0;

  struct Loaded {
    std::uint64_t memory_bytes = 0;      ///< Weights, working memory and the KV cache as it is now.
    std::optional<std::time_t> expires;  ///< If no further request comes. Nothing if it stays.
  };
  std::optional<Loaded> loaded;

  /// Sets `path`, and what its files' sizes and times say.
  void describe_files(const std::filesystem::path& model);
  void describe_compiled(const ModelInfo& info);
  /// The same, and `loaded`. It reads no file.
  void describe_loaded(const ServedModel& served);
};

}  // namespace pestle::server
