#pragma once

#include <cstdint>

namespace pestle {

/// What a model's encoder reads, if it is an encoder-decoder.
enum class SourceKind : std::uint8_t { none, text, sound };

}  // namespace pestle
