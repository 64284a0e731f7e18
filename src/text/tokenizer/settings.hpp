// What the small JSON files beside a vocabulary say.
#pragma once

#include <filesystem>
#include <vector>

#include "text/tokenizer/added_tokens.hpp"
#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// An empty object if there is no such file.
Field read_if_present(const std::filesystem::path& path);

/// A token is written as its text, or as an object with flags.
AddedToken read_added_token(const Field& field, bool special_by_default = false);
/// The `added_tokens_decoder` of tokenizer_config.json.
std::vector<AddedToken> configured_tokens(const Field& config);
/// Appends those of `more` whose content is new, in the order of their ids.
void append_new(std::vector<AddedToken>& tokens, std::vector<AddedToken> more);

}  // namespace pestle::text
