#pragma once

#include <filesystem>

#include "formats/json.hpp"

namespace pestle::text {

/// The object in a JSON file of tokenizer settings; an empty one if the file is absent.
/// `added_tokens_decoder`, which can run to a megabyte and repeats tokenizer.json, is left empty.
Json read_tokenizer_settings(const std::filesystem::path& file);

}  // namespace pestle::text
