// PNG, JPEG and WebP files. Any other, and one that is damaged or over a limit, is an `invalid_argument`.
#pragma once

#include <cstdint>
#include <string_view>

#include "media/picture.hpp"

namespace pestle::media {

/// Enough for a camera of 64 megapixels.
inline constexpr std::int64_t max_pixels = std::int64_t{8192} * 8192;
inline constexpr std::int64_t max_side = 65535;

/// The size that `decode_picture` would give. It decodes nothing.
Size measure_picture(std::string_view file);

/// Upright, and over white where it is transparent. Of an animation, the first frame.
Picture decode_picture(std::string_view file);

}  // namespace pestle::media
