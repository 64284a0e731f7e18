#include "models/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/math.hpp"
#include "ir/ops.hpp"

namespace pestle::models {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

double positive(const Config& config, std::string_view key, std::optional<double> fallback = std::nullopt) {
  const double value = fallback ? config.get<double>(key, *fallback) : config.get<double>(key);
  if (!std::isfinite(value) || value <= 0) config.reject(key, "must be a positive number");
  return value;
}

/// Frequencies are floats, rounded where transformers rounds them: a position multiplies any difference.
struct Spectrum {
  double base = 0;
  std::vector<float> frequencies;
  double amplitude = 1;
  double reach = 0;

  Spectrum(double theta, std::int64_t head_size) : base(theta) {
    for (std::int64_t i = 0; i < head_size; i += 2) {
      const float exponent = static_cast<float>(i) / static_cast<float>(head_size);
      frequencies.push_back(1 / static_cast<float>(math::pow(theta, exponent)));
    }
  }
};

/// Keeps `kept` of a frequency as it is, and slows the rest by `factor`.
float blend(float frequency, double factor, double kept) {
  const auto share = static_cast<float>(std::clamp(kept, 0.0, 1.0));
  return frequency / static_cast<float>(factor) * (1 - share) + frequency * share;
}

void scale_linearly(Spectrum& spectrum, const Config& scaling, double trained_positions) {
  const double factor = positive(scaling, "factor");
  spectrum.reach = factor * trained_positions;
  for (float& frequency : spectrum.frequencies) frequency = blend(frequency, factor, 0);
}

/// Slows the waves that made few turns over the trained context, and keeps those that made many.
void scale_as_llama3(Spectrum& spectrum, const Config& scaling, double trained_positions) {
  const double factor = positive(scaling, "factor");
  const double low = positive(scaling, "low_freq_factor");
  const double high = positive(scaling, "high_freq_factor");
  if (high < low) scaling.reject("high_freq_factor", "must not be below low_freq_factor");
  for (float& frequency : spectrum.frequencies) {
    frequency = blend(frequency, factor, (trained_positions * frequency / full_turn - low) / (high - low));
  }
}

double yarn_amplitude(const Config& scaling, double factor) {
  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * math::log(factor) + 1; };
  const auto mscale = scaling.get<double>("mscale", 0);
  const auto mscale_all_dim = scaling.get<double>("mscale_all_dim", 0);
  return positive(scaling, "attention_factor",
                  mscale != 0 && mscale_all_dim != 0 ? gain(mscale) / gain(mscale_all_dim) : gain(1));
}

/// The same idea with a ramp over the pairs' indices, and a sharper softmax.
void scale_as_yarn(Spectrum& spectrum, const Config& scaling, double trained_positions, double positions) {
  const double factor = positive(scaling, "factor", positions / trained_positions);
  const auto pairs = static_cast<double>(spectrum.frequencies.size());
  const auto pair_that_makes = [&](double turns) {
    return pairs * math::log(trained_positions / (turns * full_turn)) / math::log(spectrum.base);
  };
  double first = pair_that_makes(positive(scaling, "beta_fast", 32));
  double last = pair_that_makes(positive(scaling, "beta_slow", 1));
  if (scaling.get<bool>("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  if (first == last) last += 0.001;
  for (std::size_t i = 0; i < spectrum.frequencies.size(); ++i) {
    spectrum.frequencies[i] =
        blend(spectrum.frequencies[i], factor, 1 - (static_cast<double>(i) - first) / (last - first));
  }
  spectrum.reach = factor * trained_positions;
  spectrum.amplitude = yarn_amplitude(scaling, factor);
}

Spectrum read_spectrum(const Config& config, std::int64_t head_size, double positions) {
  const Config scaling = config.get<Config>(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters",
                                            Config::parse("{}", "config.json"));
  for (const Config* source : {&config, &scaling}) {
    if (source->get<double>("partial_rotary_factor", 1) != 1)
      source->reject("partial_rotary_factor", "must be 1");
  }
  Spectrum spectrum(positive(scaling, "rope_theta", positive(config, "rope_theta", 10000)), head_size);
  const std::string_view trained_key = "original_max_position_embeddings";
  const auto trained = [&] {
    return positive(config, trained_key, positive(scaling, trained_key, positions));
  };
  const std::string_view kind_key = scaling.has("rope_type") ? "rope_type" : "type";
  const auto kind = scaling.get<std::string>(kind_key, "default");
  if (kind == "linear") {
    scale_linearly(spectrum, scaling, trained());
  } else if (kind == "llama3") {
    scale_as_llama3(spectrum, scaling, trained());
  } else if (kind == "yarn") {
    scale_as_yarn(spectrum, scaling, trained(), positions);
  } else if (kind != "default" &&
             kind != "dynamic") {  // Dynamic scaling starts only beyond the model's context.
    scaling.reject(
        kind_key,
        fmt::format("is \"{}\"; supported kinds are default, linear, dynamic, llama3 and yarn", kind));
  }
  return spectrum;
}

}  // namespace

Rotary::Rotary(const Config& config, std::int64_t head_size, std::int64_t positions) {
  constexpr std::int64_t max_head_size = 4096;
  if (head_size % 2 != 0 || head_size < 2 || head_size > max_head_size) {
    config.reject("head_dim",
                  fmt::format("comes to {}, but must be even and at most {}", head_size, max_head_size));
  }
  const Spectrum spectrum = read_spectrum(config, head_size, static_cast<double>(positions));
  reach_ = std::max(positions, static_cast<std::int64_t>(std::min<double>(spectrum.reach, INT32_MAX)));
  const ir::Value angles = to_float(input(ir::Input::positions)) * ir::constant(spectrum.frequencies);
  const ir::Value amplitude = ir::scalar(static_cast<float>(spectrum.amplitude));
  cosines_ = cos(angles) * amplitude;
  sines_ = sin(angles) * amplitude;
}

ir::Value Rotary::operator()(const ir::Value& heads) const { return rope(heads, cosines_, sines_); }

}  // namespace pestle::models
