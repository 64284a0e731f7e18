#include "media/sound/power_spectra.hpp"

#include <kissfft/kiss_fftr.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <numbers>

#include "base/math.hpp"
#include "media/libraries.hpp"

namespace pestle::media {
namespace {

struct KissFft {
  SharedLibrary library = sound_libraries.load("libkissfft-float.so.131", "libkissfft-float131");
  decltype(&kiss_fftr_alloc) allocate = library["kiss_fftr_alloc"];
  decltype(&kiss_fftr) transform = library["kiss_fftr"];
};

const KissFft& kiss() {
  static const KissFft loaded;
  return loaded;
}

}  // namespace

class PowerSpectra::Transform {
 public:
  explicit Transform(int size)
      : plan_(kiss().allocate(size, 0, nullptr, nullptr), std::free),
        tapered_(size),
        spectrum_(size / 2 + 1),
        power_(size / 2 + 1) {
    if (!plan_) throw std::bad_alloc();
  }

  std::span<const float> power_of(const float* frame, std::span<const float> taper) {
    for (std::size_t i = 0; i < taper.size(); ++i) tapered_[i] = frame[i] * taper[i];
    kiss().transform(plan_.get(), tapered_.data(), spectrum_.data());
    std::ranges::transform(spectrum_, power_.begin(), [](kiss_fft_cpx z) { return z.r * z.r + z.i * z.i; });
    return power_;
  }

 private:
  std::unique_ptr<kiss_fftr_state, void (*)(void*)> plan_;
  std::vector<float> tapered_;
  std::vector<kiss_fft_cpx> spectrum_;
  std::vector<float> power_;
};

PowerSpectra::PowerSpectra(SoundSource& sound, int fft_size, int hop, std::int64_t least_samples)
    : sound_(sound),
      hop_(hop),
      least_samples_(least_samples),
      taper_(fft_size),
      transform_(std::make_unique<Transform>(fft_size)),
      samples_(fft_size / 2) {
  for (int i = 0; i < fft_size; ++i)
    taper_[i] = static_cast<float>(0.5 - 0.5 * math::cos(2 * std::numbers::pi * i / fft_size));
  while (length_ <= fft_size) read_more();
  for (int half = fft_size / 2, i = 1; i <= half; ++i) samples_[half - i] = samples_[half + i];
}

PowerSpectra::~PowerSpectra() = default;

void PowerSpectra::read_more() {
  constexpr std::size_t block = 8192;
  const std::int64_t spent = std::max<std::int64_t>(frame_start_ - std::ssize(taper_), 0);
  samples_.erase(samples_.begin(), samples_.begin() + spent);
  frame_start_ -= spent;

  const std::size_t kept = samples_.size();
  samples_.resize(kept + block);
  const auto read = static_cast<std::int64_t>(sound_.read(std::span(samples_).subspan(kept)));
  samples_.resize(kept + read);
  samples_read_ += read;
  length_ += read;
  if (read > 0) return;

  const std::int64_t silence = std::max<std::int64_t>(least_samples_ - length_, 0);
  length_ += silence;
  const std::size_t end = kept + silence;
  samples_.resize(end + taper_.size() / 2);
  for (std::size_t i = 0; end + i < samples_.size(); ++i) samples_[end + i] = samples_[end - 2 - i];
  has_ended_ = true;
}

std::span<const float> PowerSpectra::next() {
  const auto has_hop = [&] { return (frames_ + 1) * hop_ <= length_; };
  while (!has_ended_ && !(has_hop() && frame_start_ + std::ssize(taper_) <= std::ssize(samples_)))
    read_more();
  if (!has_hop()) return {};
  const float* const frame = &samples_[frame_start_];
  ++frames_;
  frame_start_ += hop_;
  return transform_->power_of(frame, taper_);
}

}  // namespace pestle::media
