// With u and v the transformed inputs and weights, and u' and v' their codes' values,
//
//   |u . v - u' . v'| <= |u'| |v - v'| + |u - u'| |v|.
//
// The norms are measured in double precision. Rounding in the two fp32 products adds a term in each of
// |u'| |v'| and |x| (|w| + |mean|).
#include "blas/screening.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "blas/chosen_panels.hpp"
#include "blas/simd/vec.hpp"
#include "blas/tile.hpp"

namespace pestle::blas {
namespace {

using simd::Vec;

constexpr float infinity = std::numeric_limits<float>::infinity();
/// The highest ceilings do not always hold the highest values, so the first round takes a few more panels.
constexpr std::int64_t spare_panels = 7;
constexpr std::int64_t panels_per_task = 256;
/// More than underflow can take from a product.
constexpr float least_bound = 1e-30F;

/// The norm with this square, rounded up; infinity for NaN.
float norm_of(double square) {
  const double norm = std::sqrt(square);
  return norm < std::numeric_limits<float>::max() ? std::nextafter(static_cast<float>(norm), infinity)
                                                  : infinity;
}

/// Twice the worst relative rounding error of a sum of so many products; the rest covers the bound's own.
float rounding_error(std::int64_t inputs) { return static_cast<float>(inputs + group_size) * 0x1p-23F; }

struct InputNorms {
  float codes;  ///< |u'|
  float error;  ///< |u - u'|
  float plain;  ///< |x|
};

InputNorms measure_inputs(const float* x, const PackedMatrix& screen, const InputGroup* groups) {
  double codes = 0;
  double error = 0;
  double plain = 0;
  for (std::int64_t first = 0; first < screen.layout.inputs; first += group_size) {
    double values[group_size] = {};
    for (std::int64_t i = first; i < std::min(first + group_size, screen.layout.inputs); ++i) {
      plain += double{x[i]} * x[i];
      values[i - first] = double{x[i]} * screen.multipliers()[i];
    }
    hadamard(values);
    const InputGroup& group = groups[first / group_size];
    for (int i = 0; i < group_size; ++i) {
      const double coded = group.code(i) * double{group.scale};
      const double missed = values[i] - coded;
      codes += coded * coded;
      error += missed * missed;
    }
  }
  return {norm_of(codes), norm_of(error), norm_of(plain)};
}

/// The most that any of a panel's first `count` outputs can be, given their approximate values.
float find_ceiling(const float* approximate, std::int64_t count, const PanelNorms& weights,
                   const InputNorms& x, float rounding) {
  Vec ceiling = simd::broadcast(-infinity);
  for (int lane = 0; lane < count; lane += simd::lanes) {
    const Vec error = simd::load(weights.error + lane);
    const Vec transformed = simd::load(weights.transformed + lane);
    const Vec magnitude =
        (x.codes + x.error) * (transformed + error) + x.plain * simd::load(weights.plain + lane);
    const Vec bound = x.codes * error + x.error * transformed + rounding * magnitude + least_bound;
    const Vec most = simd::load_first(approximate + lane, count - lane) + bound;
    // Whatever may be NaN, or overflow in the dense product, has to be computed.
    const auto is_safe = 2 * magnitude + simd::abs(most) < infinity;
    ceiling = simd::max(ceiling, is_safe ? most : simd::broadcast(infinity));
  }
  return std::max({ceiling[0], ceiling[1], ceiling[2], ceiling[3]});
}

}  // namespace

PanelNorms measure_panel(const PackedLayout& layout, std::span<const MatrixView> parts,
                         std::span<const float> header, std::int64_t panel, const std::byte* quantized) {
  const PanelSource source(layout, parts, panel);
  const PackedMatrix balance{layout, reinterpret_cast<const std::byte*>(header.data())};
  PanelNorms norms{};
  for (int lane = 0; lane < source.lanes; ++lane) {
    double error = 0;
    double transformed = 0;
    double plain = 0;
    double means = 0;
    for (std::int64_t first = 0; first < layout.inputs; first += group_size) {
      double values[group_size] = {};
      with_float_type(layout.type, [&]<class Weight>(Weight) {
        for (std::int64_t i = first; i < std::min(first + group_size, layout.inputs); ++i) {
          const double weight = to_float(source.at<Weight>(lane, i));
          const double mean = is_centred(quantized, lane) ? balance.means()[i] : 0;
          plain += weight * weight;
          means += mean * mean;
          values[i - first] = (weight - mean) / (double{balance.multipliers()[i]} * group_size);
        }
      });
      hadamard(values);
      float coded[group_size];
      decode_group(quantized, layout.coding.bits, first / group_size, lane, coded);
      for (int i = 0; i < group_size; ++i) {
        transformed += values[i] * values[i];
        error += (values[i] - coded[i]) * (values[i] - coded[i]);
      }
    }
    norms.error[lane] = norm_of(error);
    norms.transformed[lane] = norm_of(transformed);
    norms.plain[lane] = norm_of(plain) + norm_of(means);
  }
  return norms;
}

/// One row of outputs, which holds approximate values at first.
class Screening::Row {
 public:
  Row(const Product& product, std::int64_t row, Isa isa, ThreadPool& pool)
      : product_(product),
        row_(row),
        x_(product.x + row * product.x_stride),
        groups_(product.groups + row * product.weights.layout.groups()),
        out_(product.out + row * product.out_stride),
        isa_(isa),
        pool_(pool) {}

  std::span<float> outputs(std::int64_t panel) const {
    const std::int64_t first = panel * panel_width;
    return {out_ + first, out_ + std::min(first + panel_width, product_.weights.layout.outputs)};
  }

  /// Turns the approximate values into a ceiling for each panel, and leaves minus infinity.
  void find_ceilings(const PackedMatrix& screen, std::span<Candidate> candidates) const {
    const InputNorms inputs = measure_inputs(x_, screen, groups_);
    const auto* norms = reinterpret_cast<const PanelNorms*>(screen.data + screen.layout.bytes());
    const float rounding = rounding_error(screen.layout.inputs);
    const std::int64_t tasks = ceil_div(std::ssize(candidates), panels_per_task);
    pool_.run(tasks, [&](std::int64_t task, int /*thread*/) {
      const Range panels = even_part(std::ssize(candidates), tasks, task);
      for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const std::span<float> values = outputs(panel);
        candidates[panel] = {find_ceiling(values.data(), std::ssize(values), norms[panel], inputs, rounding),
                             static_cast<std::int32_t>(panel)};
        std::ranges::fill(values, -infinity);
      }
    });
  }

  void compute(std::span<const Candidate> candidates) const {
    const std::int64_t tasks = ceil_div(std::ssize(candidates), tile_panels);
    pool_.run(tasks, [&](std::int64_t task, int /*thread*/) {
      const Range part = even_part(std::ssize(candidates), tasks, task);
      std::int32_t panels[tile_panels];
      for (std::int64_t p = 0; p < part.size(); ++p) panels[p] = candidates[part.begin + p].panel;
      multiply_chosen(product_, row_, std::span(panels).first(part.size()), isa_);
    });
  }

 private:
  const Product& product_;
  std::int64_t row_;
  const float* x_;
  const InputGroup* groups_;
  float* out_;
  Isa isa_;
  ThreadPool& pool_;
};

Screening::Screening(std::int64_t outputs) : candidates_(ceil_div(outputs, panel_width)) {
  exact_.reserve((max_wanted + spare_panels) * panel_width);
}

std::int64_t Screening::multiply(const Product& product, const PackedMatrix& screen, std::int64_t best,
                                 Isa isa, ThreadPool& pool) {
  const std::int64_t panels = std::ssize(candidates_);
  const std::int64_t first_round = best + spare_panels;
  std::int64_t read = 0;
  const auto multiply_densely = [&] {
    blas::multiply(product, isa, pool);
    return read + panels;
  };
  if (product.rows * best > max_wanted || product.rows * first_round > panels / 2) return multiply_densely();

  Product approximate = product;
  approximate.weights = screen;
  blas::multiply(approximate, isa, pool);
  for (std::int64_t index = 0; index < product.rows; ++index) {
    const Row row(product, index, isa, pool);
    row.find_ceilings(screen, candidates_);
    const auto rest = candidates_.begin() + first_round;
    std::ranges::partial_sort(candidates_, rest, std::greater{}, &Candidate::ceiling);
    row.compute({candidates_.begin(), rest});
    read += first_round;

    exact_.clear();
    for (const Candidate& candidate : std::span(candidates_.begin(), rest)) {
      for (const float value : row.outputs(candidate.panel))
        exact_.push_back(std::isnan(value) ? -infinity : value);
    }
    std::ranges::nth_element(exact_, exact_.begin() + best - 1, std::greater{});
    const auto losers =
        std::partition(rest, candidates_.end(),
                       [threshold = exact_[best - 1]](Candidate each) { return each.ceiling >= threshold; });
    if (read + (losers - rest) > panels) return multiply_densely();
    row.compute({rest, losers});
    read += losers - rest;
  }
  return read;
}

}  // namespace pestle::blas
