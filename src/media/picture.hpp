// A picture in memory.
#pragma once

#include <cstdint>
#include <vector>

namespace pestle::media {

inline constexpr std::int64_t channels = 3;

struct Size {
  std::int64_t width = 0;
  std::int64_t height = 0;

  std::int64_t area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

/// Rows from the top down. A pixel is a byte each of red, green and blue.
struct Picture {
  explicit Picture(Size of) : size(of), pixels(of.area() * channels) {}

  std::uint8_t* row(std::int64_t y) { return pixels.data() + y * size.width * channels; }
  const std::uint8_t* row(std::int64_t y) const { return pixels.data() + y * size.width * channels; }
  bool operator==(const Picture&) const = default;

  Size size;
  std::vector<std::uint8_t> pixels;
};

}  // namespace pestle::media
