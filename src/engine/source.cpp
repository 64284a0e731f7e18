#include "engine/source.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace pestle::engine {
namespace {

template <class T>
Digest digest_of(std::span<const T> values) {
  return sha256({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace

std::uint64_t Source::salt(std::uint64_t outer) const {
  return first_word(sha256(std::string(digest.begin(), digest.end()) + std::to_string(outer)));
}

std::shared_ptr<const Source> Source::of_text(std::vector<TokenId> tokens) {
  const Digest digest = digest_of<TokenId>(tokens);
  return std::make_shared<const Source>(Source{std::move(tokens), {}, digest});
}

std::shared_ptr<const Source> Source::of_spectrogram(std::span<const float> frames, std::int64_t bins) {
  // Two convolutions of three taps each give a token these frames, around its first.
  constexpr std::int64_t reach = 2;
  const std::int64_t count = std::ssize(frames) / bins;
  Source source{.tokens = std::vector<TokenId>(count / 2), .digest = digest_of(frames)};
  source.features.resize(source.length() * (2 * reach + 1) * bins);
  auto row = source.features.begin();
  for (std::int64_t token = 0; token < source.length(); ++token) {
    for (std::int64_t frame = 2 * token - reach; frame <= 2 * token + reach; ++frame, row += bins) {
      if (frame >= 0 && frame < count) std::ranges::copy(frames.subspan(frame * bins, bins), row);
    }
  }
  return std::make_shared<const Source>(std::move(source));
}

}  // namespace pestle::engine
