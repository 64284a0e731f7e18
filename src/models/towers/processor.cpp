#include "models/towers/processor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/layers/blocks.hpp"

namespace pestle::models {
namespace {

media::Filter read_filter(const Config& config, media::Filter fallback) {
  // Pillow's numbers.
  constexpr std::array filters{media::Filter::lanczos, media::Filter::bilinear, media::Filter::bicubic};
  const auto number = config.find<std::int64_t>("resample");
  if (!number) return fallback;
  if (*number < 1 || *number > 3)
    config.reject("resample", "must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
  return filters.at(*number - 1);
}

std::vector<double> read_channels(const Config& config, std::string_view key,
                                  const std::vector<double>& usual) {
  std::vector<double> values = config.get(key, usual);
  if (values.size() == 1) values.resize(media::channels, values.front());
  if (values.size() != media::channels) config.reject(key, "must have a number for each of 3 channels");
  return values;
}

}  // namespace

Processor::Processor(const Config& config, const Defaults& defaults)
    : filter_(read_filter(config, defaults.filter)) {
  const double factor =
      config.get("do_rescale", true) ? read_positive(config, "rescale_factor", 1.0 / 255) : 1;
  const bool normalizes = config.get("do_normalize", defaults.normalizes);
  const std::vector<double> mean = read_channels(config, "image_mean", defaults.mean);
  const std::vector<double> deviation = read_channels(config, "image_std", defaults.deviation);
  for (std::int64_t channel = 0; channel < media::channels; ++channel) {
    for (int byte = 0; byte < 256; ++byte) {
      const double level = normalizes ? (byte * factor - mean[channel]) / deviation[channel] : byte * factor;
      if (!(std::abs(level) < 1e30)) config.reject("image_std", "makes a pixel's value infinite");
      levels_[channel][byte] = static_cast<float>(level);
    }
  }
}

void Processor::add_pixels(const media::Picture& tile, std::int64_t x, std::int64_t y,
                           const PatchLayout& layout, std::vector<float>& features) const {
  const std::int64_t side = layout.side;
  const std::int64_t pixel_step = layout.channels_last ? media::channels : 1;
  features.resize(features.size() + layout.values());
  float* const patch = features.data() + features.size() - layout.values();
  for (std::int64_t plane = 0; plane < media::channels * layout.frames; ++plane) {
    const std::int64_t channel = plane / layout.frames;
    float* const to = patch + plane * (layout.channels_last ? 1 : side * side);
    for (std::int64_t row = 0; row < side; ++row) {
      const std::uint8_t* from = tile.row(y * side + row) + x * side * media::channels + channel;
      for (std::int64_t column = 0; column < side; ++column)
        to[(row * side + column) * pixel_step] = levels_[channel][from[column * media::channels]];
    }
  }
}

std::int64_t read_side(const Config& config, std::string_view key, std::int64_t fallback) {
  constexpr std::int64_t longest = 4096;
  const std::int64_t side = config.size(key, fallback);
  if (side > longest) config.reject(key, fmt::format("is {}, over the limit of {}", side, longest));
  return side;
}

void require_equal(const Config& config, std::string_view key, std::int64_t fallback, std::int64_t needed) {
  if (const std::int64_t stated = config.size(key, fallback); stated != needed)
    config.reject(key, fmt::format("is {}, but the vision tower needs {}", stated, needed));
}

void require_resizing(const Config& config) {
  if (!config.get("do_resize", true)) config.reject("do_resize", "is false, which is not supported");
}

std::string repeat(std::string_view token, std::int64_t count) {
  std::string text;
  for (std::int64_t i = 0; i < count; ++i) text += token;
  return text;
}

}  // namespace pestle::models
