#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::hub {

struct ModelId {
  /// The repository as it was typed, then any other name that it is known by.
  std::vector<std::string> names;
  std::string revision;
  /// Which GGUF file; empty for the safetensors.
  std::string tag;
};

/// Reads `[hf.co/][owner/]name[:tag][@revision]`; nothing if the Hub would allow no such repository.
std::optional<ModelId> parse_model_id(std::string_view text);

}  // namespace pestle::hub
