// sentence-transformers' modules after the first: from a row for each token to a row for each text.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "formats/module_list.hpp"
#include "models/layers/blocks.hpp"
#include "pestle/common.hpp"

namespace pestle::models {

/// What one module hands to the next.
struct Features {
  Value value;
  std::string name = "token_embeddings";  ///< As the modules' configs call it.
  bool normalized = false;
  bool pools_prefix = true;
};

/// Throws, naming the module, unless the list is a Transformer and then modules that `apply_modules` knows.
void require_known_modules(std::span<const ListedModule> modules, const std::filesystem::path& folder);

Features apply_modules(Features features, std::span<const ListedModule> modules,
                       const std::filesystem::path& folder, const Observer& observer);

/// What Pooling with that config, and then Normalize, would give.
Features pool_and_normalize(const Value& hidden, const Config& pooling);

/// From a class's path, such as `torch.nn.modules.activation.Tanh`.
Activation read_torch_activation(const Config& config, std::string_view key, Activation fallback);

}  // namespace pestle::models
