#include "media/sound/spectrogram.hpp"

#include <algorithm>
#include <numbers>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/work_watch.hpp"

namespace pestle::media {
namespace {

constexpr double highest_hertz = 8000;
constexpr float least_mel_power = 1e-10F;
/// In powers of ten, below the loudest value.
constexpr float dynamic_range = 8;

// Slaney's mel scale is linear up to a knee, and logarithmic above it.
constexpr double knee_hertz = 1000;
constexpr double knee_mels = 15;
double mel_log_step() { return math::log(6.4) / 27; }

double hertz_of(double mels) {
  if (mels < knee_mels) return mels * knee_hertz / knee_mels;
  return knee_hertz * math::exp(mel_log_step() * (mels - knee_mels));
}

float log_power(float power) {
  return static_cast<float>(math::log(std::max(power, least_mel_power)) / std::numbers::ln10);
}

}  // namespace

float Spectrogram::Filter::apply(std::span<const float> power) const {
  float sum = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) sum += weights[i] * power[first + i];
  return sum;
}

std::vector<Spectrogram::Filter> Spectrogram::make_filters(const SpectrogramSettings& settings) {
  const double highest_mels = knee_mels + math::log(highest_hertz / knee_hertz) / mel_log_step();
  const auto corner = [&](int index) { return hertz_of(highest_mels * index / (settings.bins + 1)); };
  std::vector<Filter> filters(settings.bins);
  for (int bin = 0; bin < settings.bins; ++bin) {
    const double low = corner(bin);
    const double peak = corner(bin + 1);
    const double high = corner(bin + 2);
    Filter& filter = filters[bin];
    for (int i = 0; i <= settings.fft_size / 2; ++i) {
      const double hertz = static_cast<double>(i) * settings.rate / settings.fft_size;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first = i;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));  // All have the same area.
    }
  }
  return filters;
}

Spectrogram::Spectrogram(const Recording& recording, const SpectrogramSettings& settings,
                         const Observer& observer)
    : settings_(settings),
      filters_(make_filters(settings)),
      sound_(resample(open_sound(recording, observer), settings.rate)),
      activity_(static_cast<double>(settings.rate) / settings.fft_size,
                static_cast<double>(settings.rate) / settings.hop) {
  PowerSpectra& spectra = start_pass();
  float loudest = 0;
  std::int64_t frame = 0;
  for (auto power = spectra.next(); !power.empty(); power = spectra.next()) {
    observer.throw_if_cancelled();
    check_work();
    for (const Filter& filter : filters_) loudest = std::max(loudest, filter.apply(power));
    if (++frame * settings.hop <= spectra.samples_read()) activity_.add(power);
  }
  activity_.finish();
  samples_ = spectra.samples_read();
  least_value_ = log_power(loudest) - dynamic_range;
  spectra_.reset();
}

PowerSpectra& Spectrogram::start_pass() {
  return spectra_.emplace(*sound_, settings_.fft_size, settings_.hop,
                          std::int64_t{settings_.window_frames} * settings_.hop);
}

std::vector<float> Spectrogram::window(std::int64_t first_frame) {
  if (!spectra_) {
    sound_->rewind();
    start_pass();
  }
  const std::int64_t overlap = std::max<std::int64_t>(next_frame_ - first_frame, 0);
  latest_.erase(latest_.begin(), latest_.end() - overlap * settings_.bins);
  const std::int64_t end = std::min(first_frame + settings_.window_frames,
                                    std::max<std::int64_t>(frames(), settings_.window_frames));
  for (; next_frame_ < end; ++next_frame_) {
    const std::span<const float> power = spectra_->next();
    if (power.empty()) fail("the recording changed while it was read");
    if (next_frame_ < first_frame) continue;
    for (const Filter& filter : filters_)
      latest_.push_back((std::max(log_power(filter.apply(power)), least_value_) + 4) / 4);
  }
  std::vector<float> values = latest_;
  values.resize(static_cast<std::size_t>(settings_.window_frames) * settings_.bins);
  return values;
}

}  // namespace pestle::media
