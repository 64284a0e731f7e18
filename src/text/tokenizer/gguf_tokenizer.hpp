// The tokenizer that a GGUF file holds.
#pragma once

#include <filesystem>

#include "text/tokenizer/pipeline.hpp"

namespace pestle::text {

/// The file names the steps that tokenizer.json spelt out. They are rebuilt to give that one's ids.
Tokenizer::Pipeline read_gguf_tokenizer(const std::filesystem::path& path, bool lowercase);

}  // namespace pestle::text
