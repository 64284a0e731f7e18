// From the tokens that Whisper writes for one window to timed segments.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// Times are in frames from the window's start.
struct WindowText {
  struct Phrase {
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::span<const TokenId> ids;
  };

  std::vector<Phrase> phrases;
  /// Where the next window starts, which is before any phrase that this one cut off. It is never 0.
  std::int64_t covered = 0;
};

/// `ids` lacks the end token. `frames` is how many the window has, without padding.
WindowText split_at_timestamps(std::span<const TokenId> ids, TokenId first_timestamp, std::int64_t frames);

/// How many times smaller zlib makes a text. A loop gives a high ratio.
float compression_ratio(std::string_view text);

}  // namespace pestle
