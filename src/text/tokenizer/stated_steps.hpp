// The settings of tokenizer_config.json that overrule steps of tokenizer.json, such as `do_lower_case`.
#pragma once

#include <filesystem>

#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// The steps of `file`, which is tokenizer.json, under the same keys. As in transformers, a setting counts
/// only for the tokenizer classes that read it. Unlike there, a class changes nothing that no setting states.
Field with_stated_settings(const Field& file, const std::filesystem::path& folder, const Field& config);

}  // namespace pestle::text
