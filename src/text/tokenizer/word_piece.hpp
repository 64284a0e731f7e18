// BERT's model: the longest token that fits, again and again.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/model.hpp"

namespace pestle::text {

/// With BERT's settings. `place` starts its errors.
std::unique_ptr<const Model> make_word_piece(Vocabulary vocabulary, std::string unknown_token,
                                             const std::string& place);

/// From the `model` of tokenizer.json.
std::unique_ptr<const Model> read_word_piece(const Field& model);

/// From vocab.txt, which has one token a line.
std::unique_ptr<const Model> read_word_piece(const std::filesystem::path& file, std::string unknown_token);

}  // namespace pestle::text
