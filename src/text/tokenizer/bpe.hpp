// Byte-pair encoding.
#pragma once

#include <filesystem>
#include <memory>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/model.hpp"

namespace pestle::text {

/// From the `model` of tokenizer.json.
std::unique_ptr<const Model> read_bpe(const Field& model);

/// From vocab.json and merges.txt.
std::unique_ptr<const Model> read_bpe(const std::filesystem::path& vocabulary_file,
                                      const std::filesystem::path& merges_file);

}  // namespace pestle::text
