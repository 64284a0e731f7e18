#pragma once

#include <filesystem>

#include "formats/json.hpp"

namespace pestle::text {

/// Whether a folder has this optional file. A broken link counts, so that reading it reports the fault.
bool is_present(const std::filesystem::path& file);

/// The object in a JSON file of tokenizer settings; an empty one if the file is absent.
/// `added_tokens_decoder`, which can run to a megabyte and repeats tokenizer.json, is left empty.
Json read_tokenizer_settings(const std::filesystem::path& file);

}  // namespace pestle::text
