#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace pestle::text {

/// A tokenizer's named tokens, such as `bos_token` and `eos_token`, each with its text.
using SpecialTokens = std::map<std::string, std::string, std::less<>>;

/// Reads them from tokenizer_config.json and special_tokens_map.json; both files are optional.
SpecialTokens read_special_tokens(const std::filesystem::path& folder);

/// Whether every tokenizer has a place for a token of this name, as for `bos_token`.
bool is_standard_token_name(std::string_view name);

}  // namespace pestle::text
