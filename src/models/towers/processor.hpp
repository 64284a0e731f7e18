// What transformers' image processors share: a filter for resizing, and the floats that stand for bytes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.hpp"
#include "media/pictures/resizing.hpp"

namespace pestle::models {

/// The order of a patch's values: channels, frames, rows and columns; or else rows, columns and channels.
struct PatchLayout {
  std::int64_t side = 0;
  std::int64_t frames = 1;  ///< A tower that also takes video sees a picture as several equal frames.
  bool channels_last = false;

  std::int64_t values() const { return media::channels * frames * side * side; }
};

class Processor {
 public:
  struct Defaults {
    media::Filter filter = media::Filter::bilinear;
    bool normalizes = true;
    std::vector<double> mean{0.5};
    std::vector<double> deviation{0.5};
  };

  Processor(const Config& config, const Defaults& defaults);

  media::Filter filter() const { return filter_; }
  /// `x` and `y` count patches.
  void add_pixels(const media::Picture& tile, std::int64_t x, std::int64_t y, const PatchLayout& layout,
                  std::vector<float>& features) const;

 private:
  media::Filter filter_;
  std::array<std::array<float, 256>, media::channels> levels_{};
};

/// A length in pixels or patches, small enough that the product of a few cannot overflow.
std::int64_t read_side(const Config& config, std::string_view key, std::int64_t fallback);
/// Refuses a setting of the processor that does not fit the model.
void require_equal(const Config& config, std::string_view key, std::int64_t fallback, std::int64_t needed);
/// Refuses `do_resize: false`, for a tower that takes only some sizes.
void require_resizing(const Config& config);

std::string repeat(std::string_view token, std::int64_t count);

}  // namespace pestle::models
