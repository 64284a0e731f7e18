// SentencePiece's model: of all ways to cut a word into tokens, the one whose scores have the largest sum.
#pragma once

#include <memory>

#include "text/tokenizer/field.hpp"
#include "text/tokenizer/model.hpp"

namespace pestle::text {

/// From the `model` of tokenizer.json.
std::unique_ptr<const Model> read_unigram(const Field& model);

}  // namespace pestle::text
