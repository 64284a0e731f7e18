// What turns a file's bytes into samples. `open_sound` checks what they give.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "media/sound/sound_bytes.hpp"
#include "media/sound/sound_source.hpp"

namespace pestle::media {

/// WAV, AIFF, FLAC and Ogg. It warns of a file that is cut short but can be read.
std::unique_ptr<SoundSource> open_with_sndfile(SeekableBytes bytes, const Observer& observer);

/// libsndfile reads MP3 with libmpg123 too, but lets it print, and stops where it guessed that the file ends.
std::unique_ptr<SoundSource> open_mp3(SeekableBytes bytes);

/// Throws if so many samples are past the limit.
void require_sound_length(std::string_view name, std::int64_t samples, int rate);

}  // namespace pestle::media
