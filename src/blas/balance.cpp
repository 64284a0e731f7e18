#include "blas/balance.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace pestle::blas {
namespace {

/// About 8.5 deviations of a normal column. A few huge weights must not set the terms for all the other rows.
constexpr float outlier_ratio = 16;
/// Rows that are enough to know a column by.
constexpr std::int64_t sampled_rows = 8192;

/// Calls `action(i, value)` for column `first + i` of a group, down all the rows or an even sample of them.
template <class Action>
void scan_columns(std::span<const MatrixView> parts, std::int64_t first, const Action& action) {
  for (const MatrixView& part : parts) {
    const std::int64_t count = std::min<std::int64_t>(group_size, part.columns - first);
    with_float_type(part.type, [&]<class Weight>(Weight) {
      for (std::int64_t row = 0; row < part.rows; row += ceil_div(part.rows, sampled_rows)) {
        const std::byte* values = part.address(row, first);
        for (std::int64_t i = 0; i < count; ++i) {
          const float value =
              to_float(load_unaligned<Weight>(values + i * part.column_stride * sizeof(Weight)));
          action(i, std::isfinite(value) ? value : 0);
        }
      }
    });
  }
}

void measure_columns(std::span<const MatrixView> parts, std::int64_t first, float* means, double* variances) {
  // A float's bits rise with its logarithm, so their average is close to the geometric mean.
  std::uint64_t bit_sums[group_size] = {};
  std::uint64_t nonzero[group_size] = {};
  double rows = 0;
  scan_columns(parts, first, [&](std::int64_t i, float value) {
    bit_sums[i] += std::bit_cast<std::uint32_t>(std::abs(value));
    nonzero[i] += value != 0 ? 1 : 0;
    if (i == 0) ++rows;
  });
  float limits[group_size];
  for (int i = 0; i < group_size; ++i) {
    const auto typical = static_cast<std::uint32_t>(bit_sums[i] / std::max<std::uint64_t>(nonzero[i], 1));
    limits[i] = outlier_ratio * std::bit_cast<float>(typical);
  }
  double sums[group_size] = {};
  double squares[group_size] = {};
  scan_columns(parts, first, [&](std::int64_t i, float value) {
    const double tamed = std::min(std::max(value, -limits[i]), limits[i]);
    sums[i] += tamed;
    squares[i] += tamed * tamed;
  });
  for (int i = 0; i < group_size; ++i) {
    means[i] = static_cast<float>(sums[i] / rows);
    variances[i] = squares[i] / rows - (sums[i] / rows) * (sums[i] / rows);
  }
}

/// Each value over the median, and within `range` of it either way.
std::vector<double> relative(std::span<const double> values, double range) {
  std::vector<double> usable;
  std::ranges::copy_if(values, std::back_inserter(usable),
                       [](double x) { return x > 0 && std::isfinite(x); });
  std::vector<double> ratios(values.size(), 1);
  if (usable.empty()) return ratios;
  const auto median = usable.begin() + std::ssize(usable) / 2;
  std::ranges::nth_element(usable, median);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) ratios[i] = std::clamp(values[i] / *median, 1 / range, range);
  }
  return ratios;
}

/// Fixed random signs, without which the transform would turn inputs of one sign into a spike.
float sign_of_input(std::int64_t input) {
  return (0x9e3779b97f4a7c15U >> input % group_size & 1) != 0 ? -1 : 1;
}

}  // namespace

std::vector<float> balance_inputs(const PackedLayout& layout, std::span<const MatrixView> parts,
                                  std::span<const double> input_power, ThreadPool& pool) {
  const std::int64_t padded = layout.groups() * group_size;
  std::vector<float> header(2 * padded, 1);
  std::vector<double> variances(padded);
  pool.run(layout.groups(), [&](std::int64_t group, int /*thread*/) {
    const std::int64_t first = group * group_size;
    measure_columns(parts, first, &header[padded + first], &variances[first]);
  });
  variances.resize(layout.inputs);
  const std::vector<double> weight_power = relative(variances, 1e6);
  const std::vector<double> power = relative(input_power, 1e4);
  // A group's error is the product of its two norms, which is least when both sides are equally uneven.
  for (std::int64_t i = 0; i < layout.inputs; ++i)
    header[i] = sign_of_input(i) * static_cast<float>(std::sqrt(std::sqrt(weight_power[i] / power[i])));
  return header;
}

}  // namespace pestle::blas
