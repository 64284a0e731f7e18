// A camera stores its sensor's rows, and says in EXIF which way up it was held.
#pragma once

#include <string_view>

#include "media/picture.hpp"

namespace pestle::media {

inline constexpr std::string_view exif_prefix{"Exif\0\0", 6};

/// How to turn a stored picture upright: it is mirrored first, and then transposed.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;

  /// EXIF that is empty or damaged turns nothing.
  static Orientation from_exif(std::string_view exif);

  Size upright(Size stored) const { return transposes ? Size{stored.height, stored.width} : stored; }
  Picture upright(Picture stored) const;
};

}  // namespace pestle::media
