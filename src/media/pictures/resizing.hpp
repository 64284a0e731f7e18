#pragma once

#include <cstdint>
#include <vector>

#include "media/picture.hpp"

namespace pestle::media {

enum class Filter : std::uint8_t { bilinear, bicubic, lanczos };

/// With antialiasing, and with the very bytes that torchvision gives, which transformers' processors use.
Picture resize(Picture picture, Size size, Filter filter);

/// Across, and then down. The tile's sides must divide the picture's.
std::vector<Picture> cut_into_tiles(const Picture& picture, Size tile);

}  // namespace pestle::media
