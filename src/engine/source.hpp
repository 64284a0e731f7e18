// What an encoder-decoder model reads whole before it writes anything: a text, or a stretch of sound.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/disk/sha256.hpp"
#include "pestle/common.hpp"

namespace pestle::engine {

struct Source {
  static std::shared_ptr<const Source> of_text(std::vector<TokenId> tokens);
  /// A log-mel spectrogram, frame by frame. Two frames make a token.
  static std::shared_ptr<const Source> of_spectrogram(std::span<const float> frames, std::int64_t bins);

  std::int64_t length() const { return std::ssize(tokens); }
  /// Everything that a decoder computes depends on its source, so each has prefixes of its own within
  /// `outer`.
  std::uint64_t salt(std::uint64_t outer) const;

  std::vector<TokenId> tokens;  ///< All 0 for sound.
  std::vector<float> features;  ///< A row for each token, or none.
  Digest digest{};
};

}  // namespace pestle::engine
