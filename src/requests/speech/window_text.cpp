#include "requests/speech/window_text.hpp"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <ranges>

#include "formats/speech_config.hpp"
#include "media/libraries.hpp"

namespace pestle {
namespace {

struct Zlib {
  SharedLibrary library = media::sound_libraries.load("libz.so.1", "zlib1g");
  decltype(&compressBound) bound = library["compressBound"];
  decltype(&compress) deflate = library["compress"];
};

}  // namespace

WindowText split_at_timestamps(std::span<const TokenId> ids, TokenId first_timestamp, std::int64_t frames) {
  const auto is_time = [&](TokenId id) { return id >= first_timestamp; };
  const auto frame_of = [&](TokenId id) {
    return std::max<std::int64_t>(id - first_timestamp, 0) * frames_a_timestamp;
  };
  WindowText text{.covered = frames};
  std::size_t first = 0;
  const auto add_phrase_up_to = [&](std::size_t end) {
    text.phrases.push_back({frame_of(ids[first]), frame_of(ids[end - 1]), ids.subspan(first, end - first)});
    first = end;
  };
  for (std::size_t i = 1; i < ids.size(); ++i) {
    if (is_time(ids[i - 1]) && is_time(ids[i])) add_phrase_up_to(i);
  }
  if (text.phrases.empty()) {
    const auto backwards = ids | std::views::reverse;
    const auto last_time = std::ranges::find_if(backwards, is_time);
    const std::int64_t end = last_time == backwards.end() ? 0 : frame_of(*last_time);
    text.phrases.push_back({0, end > 0 ? end : frames, ids});
  } else if (is_time(ids.back()) && !is_time(ids[ids.size() - 2])) {
    // A lone timestamp at the end says that nothing more is spoken.
    add_phrase_up_to(ids.size());
  } else if (text.phrases.back().end > 0) {
    text.covered = text.phrases.back().end;
  }
  return text;
}

float compression_ratio(std::string_view text) {
  static const Zlib zlib;
  uLongf size = zlib.bound(text.size());
  std::vector<Bytef> packed(size);
  if (zlib.deflate(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK)
    throw std::bad_alloc();
  return static_cast<float>(text.size()) / static_cast<float>(size);
}

}  // namespace pestle
