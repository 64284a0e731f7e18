#include "models/layers/rotary.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/math.hpp"
#include "ir/ops/rope.hpp"
#include "models/layers/blocks.hpp"

namespace pestle::models {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Frequencies are floats, rounded where transformers rounds them: a position multiplies any difference.
struct Spectrum {
  double base = 0;
  std::int64_t columns = 0;
  std::vector<float> frequencies;
  double amplitude = 1;
  double reach = 0;
  /// For sequences that are longer than `short_context`, if that is not 0.
  std::vector<float> long_frequencies;
  double short_context = 0;

  Spectrum(double theta, std::int64_t turned) : base(theta), columns(turned) {
    for (std::int64_t pair = 0; 2 * pair < columns; ++pair) frequencies.push_back(1 / wavelength(pair));
  }

  /// In positions for each radian, before any scaling.
  float wavelength(std::int64_t pair) const {
    return static_cast<float>(math::pow(base, static_cast<float>(2 * pair) / static_cast<float>(columns)));
  }
};

/// Keeps `kept` of a frequency as it is, and slows the rest by `factor`.
float blend(float frequency, double factor, double kept) {
  const auto share = static_cast<float>(std::clamp(kept, 0.0, 1.0));
  return frequency / static_cast<float>(factor) * (1 - share) + frequency * share;
}

void scale_linearly(Spectrum& spectrum, const Config& scaling, double trained_positions) {
  const double factor = read_positive(scaling, "factor");
  spectrum.reach = factor * trained_positions;
  for (float& frequency : spectrum.frequencies) frequency = blend(frequency, factor, 0);
}

/// Slows the waves that made few turns over the trained context, and keeps those that made many.
void scale_as_llama3(Spectrum& spectrum, const Config& scaling, double trained_positions) {
  const double factor = read_positive(scaling, "factor");
  const double low = read_positive(scaling, "low_freq_factor");
  const double high = read_positive(scaling, "high_freq_factor");
  if (high < low) scaling.reject("high_freq_factor", "must not be below low_freq_factor");
  for (float& frequency : spectrum.frequencies) {
    frequency = blend(frequency, factor, (trained_positions * frequency / full_turn - low) / (high - low));
  }
}

double yarn_gain(double factor, double weight) {
  return factor <= 1 ? 1 : 0.1 * weight * math::log(factor) + 1;
}

double yarn_amplitude(const Config& scaling, double factor) {
  const auto gain = [&](double weight) { return yarn_gain(factor, weight); };
  const auto mscale = scaling.get<double>("mscale", 0);
  const auto mscale_all_dim = scaling.get<double>("mscale_all_dim", 0);
  return read_positive(scaling, "attention_factor",
                       mscale != 0 && mscale_all_dim != 0 ? gain(mscale) / gain(mscale_all_dim) : gain(1));
}

/// The same idea with a ramp over the pairs' indices, and a sharper softmax.
void scale_as_yarn(Spectrum& spectrum, const Config& scaling, double trained_positions, double positions) {
  const double factor = read_positive(scaling, "factor", positions / trained_positions);
  const auto pairs = static_cast<double>(spectrum.frequencies.size());
  const auto pair_that_makes = [&](double turns) {
    return pairs * math::log(trained_positions / (turns * full_turn)) / math::log(spectrum.base);
  };
  double first = pair_that_makes(read_positive(scaling, "beta_fast", 32));
  double last = pair_that_makes(read_positive(scaling, "beta_slow", 1));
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

std::vector<double> read_factors(const Config& scaling, std::string_view key, std::size_t count) {
  auto factors = scaling.get<std::vector<double>>(key);
  const auto is_positive = [](double factor) { return std::isfinite(factor) && factor > 0; };
  if (factors.size() != count || !std::ranges::all_of(factors, is_positive))
    scaling.reject(key, fmt::format("must be a list of {} positive numbers", count));
  return factors;
}

/// Each frequency has a factor for texts within the trained length, and another for longer ones.
void scale_as_longrope(Spectrum& spectrum, const Config& scaling, double trained_positions,
                       double positions) {
  const auto read_frequencies = [&](std::string_view key) {
    std::vector<float> frequencies;
    for (const double factor : read_factors(scaling, key, spectrum.frequencies.size()))
      frequencies.push_back(1 / (static_cast<float>(factor) * spectrum.wavelength(std::ssize(frequencies))));
    return frequencies;
  };
  spectrum.frequencies = read_frequencies("short_factor");
  spectrum.long_frequencies = read_frequencies("long_factor");
  const double factor = read_positive(scaling, "factor", positions / trained_positions);
  const double gain = factor <= 1 ? 1 : std::sqrt(1 + math::log(factor) / math::log(trained_positions));
  spectrum.amplitude = read_positive(scaling, "attention_factor", gain);
  spectrum.short_context = std::clamp<double>(trained_positions, 1, INT32_MAX);
}

/// GGUF stores what Llama 3's scaling comes to, and not its settings.
void scale_by_divisors(Spectrum& spectrum, const Config& scaling) {
  const std::vector<double> divisors = read_factors(scaling, "divisors", spectrum.frequencies.size());
  for (std::size_t i = 0; i < divisors.size(); ++i)
    spectrum.frequencies[i] /= static_cast<float>(divisors[i]);
}

/// Only the fastest `share` of the pairs turn, at the frequencies that they have in a whole head.
void scale_proportionally(Spectrum& spectrum, const Config& scaling, double share) {
  const auto factor = static_cast<float>(read_positive(scaling, "factor", 1));
  const auto turning = static_cast<std::size_t>(share * static_cast<double>(spectrum.columns) / 2);
  for (std::size_t pair = 0; pair < spectrum.frequencies.size(); ++pair)
    spectrum.frequencies[pair] = pair < turning ? spectrum.frequencies[pair] / factor : 0;
}

Config read_parameters(const Config& config) {
  const Config parameters =
      config.get<Config>(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters", Config::empty());
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (parameters.has(layer_type))
      parameters.reject(layer_type, "is not supported: all layers share one RoPE");
  }
  return parameters;
}

std::string_view kind_key(const Config& scaling) { return scaling.has("rope_type") ? "rope_type" : "type"; }

/// How much of a head turns.
double read_share(const Config& config, const Config& scaling, std::int64_t head_size, bool partial) {
  const std::string_view key = "partial_rotary_factor";
  const Config& source = scaling.has(key) ? scaling : config;
  const double share = read_positive(source, key, 1);
  if (share > 1 || (share < 1 && !partial)) source.reject(key, partial ? "must be at most 1" : "must be 1");
  if (static_cast<double>(head_size) * share < 1) source.reject(key, "leaves nothing of a head to turn");
  return share;
}

std::int64_t turned_columns(const Config& config, std::int64_t head_size, double share) {
  constexpr std::int64_t max_head_size = 4096;
  // As in transformers, an odd part of a head is rounded up to a whole pair.
  const auto turned = static_cast<std::int64_t>(static_cast<double>(head_size) * share);
  if (round_up(turned, 2) > head_size || head_size > max_head_size) {
    config.reject("head_dim",
                  fmt::format("comes to {}, but must be even and at most {}", head_size, max_head_size));
  }
  return turned;
}

void apply_scaling(Spectrum& spectrum, const Config& config, const Config& scaling, std::string_view kind,
                   double positions) {
  const std::string_view trained_key = "original_max_position_embeddings";
  const auto trained = [&] {
    return read_positive(config, trained_key, read_positive(scaling, trained_key, positions));
  };
  // Dynamic scaling starts only beyond the model's context.
  if (kind == "default" || kind == "dynamic") return;
  if (kind == "linear") return scale_linearly(spectrum, scaling, trained());
  if (kind == "llama3") return scale_as_llama3(spectrum, scaling, trained());
  if (kind == "divided") return scale_by_divisors(spectrum, scaling);
  // The first Phi-3 checkpoints called it "su" or "yarn".
  if (kind == "longrope" || kind == "su" || (kind == "yarn" && scaling.has("long_factor")))
    return scale_as_longrope(spectrum, scaling, trained(), positions);
  if (kind == "yarn") return scale_as_yarn(spectrum, scaling, trained(), positions);
  scaling.reject(kind_key(scaling),
                 fmt::format("is \"{}\"; supported kinds are default, linear, dynamic, llama3, yarn, "
                             "longrope and proportional",
                             kind));
}

/// A position for each pair. The pairs go to time, height and width in turn, and those left over to time.
Value positions_on_axes(const Config& scaling, const std::vector<std::int64_t>& usual_sections,
                        std::int64_t pairs) {
  constexpr std::array shifts{ir::Input::time_shifts, ir::Input::height_shifts, ir::Input::width_shifts};
  const auto sections = scaling.get<std::vector<std::int64_t>>("mrope_section", usual_sections);
  if (sections.size() != shifts.size()) scaling.reject("mrope_section", "must be a list of 3 numbers");
  Value positions = to_float(input(ir::Input::positions));
  for (std::int64_t axis = 0; axis < 3; ++axis) {
    std::vector<float> is_own(pairs);
    for (std::int64_t pair = 0; pair < pairs; ++pair)
      is_own[pair] = (pair / 3 < sections[pair % 3] ? pair % 3 : 0) == axis ? 1 : 0;
    positions = to_float(input(shifts.at(axis))) * ir::constant(std::move(is_own)) + positions;
  }
  return positions;
}

}  // namespace

Rotary::Rotary(const Config& config, std::int64_t head_size, const RotaryOptions& options)
    : head_size_(head_size),
      interleaved_(options.interleaved),
      parameters_(options.parameters ? *options.parameters : read_parameters(config)) {
  const Config& scaling = parameters_;
  const auto positions = static_cast<double>(config.size("max_position_embeddings"));
  auto kind = scaling.get<std::string>(kind_key(scaling), "default");
  if (kind == "default") kind = options.default_kind;
  const bool is_proportional = kind == "proportional";
  const double share = read_share(config, scaling, head_size, options.partial || is_proportional);
  Spectrum spectrum(read_positive(scaling, "rope_theta", read_positive(config, options.theta_key, 10000)),
                    turned_columns(config, head_size, is_proportional ? 1 : share));
  if (is_proportional) {
    scale_proportionally(spectrum, scaling, share);
  } else {
    apply_scaling(spectrum, config, scaling, kind, positions);
  }
  reach_ = {static_cast<std::int64_t>(positions),
            static_cast<std::int64_t>(std::clamp<double>(spectrum.reach, positions, INT32_MAX)),
            static_cast<std::int64_t>(spectrum.short_context)};
  Value frequencies = ir::constant(spectrum.frequencies);
  if (reach_.short_context > 0) {
    const Value is_long = to_float(input(ir::Input::long_flags));
    frequencies = (ir::scalar(1) - is_long) * frequencies + is_long * ir::constant(spectrum.long_frequencies);
  }
  const Value places = options.sections.empty()
                           ? to_float(input(ir::Input::positions))
                           : positions_on_axes(scaling, options.sections, frequencies->shape.columns);
  const Value angles = places * frequencies;
  const Value amplitude = ir::scalar(static_cast<float>(spectrum.amplitude));
  cosines_ = cos(angles) * amplitude;
  sines_ = sin(angles) * amplitude;
}

Value Rotary::operator()(const Value& heads, std::int64_t first) const {
  return rope(heads, cosines_, sines_, {first + head_size_, first, interleaved_});
}

double Rotary::score_gain() const {
  const auto weight = parameters_.get<double>("mscale_all_dim", 0);
  if (weight == 0 || parameters_.get<std::string>(kind_key(parameters_), "default") == "default") return 1;
  const double gain = yarn_gain(read_positive(parameters_, "factor"), weight);
  return gain * gain;
}

}  // namespace pestle::models
