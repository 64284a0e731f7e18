// What the families with an encoder and a decoder have in common.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/function_ref.hpp"
#include "models/layers/blocks.hpp"
#include "models/layers/transformer.hpp"

namespace pestle::models {

Decoder bart(const Source& source);
Decoder t5(const Source& source);
Decoder whisper(const Source& source);

/// The first of these modules that has a table of tokens. A checkpoint may save a tied one under any of its
/// names.
Value first_token_table(std::initializer_list<Weights> modules, std::int64_t vocabulary, std::int64_t width);

/// The end of an encoder's graph: it keeps the keys and the values that `project` gives for each layer of the
/// decoder.
Value keep_for_decoder(int layers, std::int64_t head_size, FunctionRef<Heads(int layer)> project);

}  // namespace pestle::models
