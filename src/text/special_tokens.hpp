#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace pestle::text {

/// A tokenizer's named tokens, such as `bos_token` and `eos_token`, each with its text.
using SpecialTokens = std::map<std::string, std::string, std::less<>>;

/// Reads them from tokenizer_config.json and special_tokens_map.json; both files are optional.
SpecialTokens read_special_tokens(const std::filesystem::path& folder);

}  // namespace pestle::text
