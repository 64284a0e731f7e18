// Error feedback is GPTQ's (Frantar et al., 2022), in the form that needs one factorisation and no inverse
// (Chee et al., 2023). With H = R^T R the inputs' moments, a row whose weights have the errors e adds |R e|^2
// to the product's error. Rounding from the last weight to the first can cancel all of each term but its
// first.
#include "quantizer/input_moments.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pestle::quantizer {
namespace {

/// Wider inputs are cut into blocks that pass no errors to each other. That bounds time and memory, and the
/// text is too short to say much of a larger block.
constexpr std::int64_t most_block_groups = 64;
/// An input is taken to be as loud as the average one in so many more tokens, so that a rare expert is not
/// fitted to the few that it saw.
constexpr double even_tokens = 32;

/// What is added to the diagonal, as a share of its median. The fewer tokens there are for each input, the
/// less the moments can be trusted.
float damping_for(std::int64_t inputs, std::int64_t tokens) {
  return 0.02F + 6 * static_cast<float>(inputs) / static_cast<float>(std::max<std::int64_t>(tokens, 1));
}

/// What a group of inputs is multiplied by before it meets the codes, transposed.
OwnedRows transform_of(std::span<const float> multipliers) {
  OwnedRows transform(group_size, group_size);
  for (int i = 0; i < group_size; ++i) {
    float row[group_size] = {};
    row[i] = multipliers[i];
    blas::hadamard(row);
    std::ranges::copy(row, transform[i]);
  }
  return transform;
}

/// Turns the moments of plain inputs into those of transformed ones.
void transform_moments(OwnedRows& sums, std::span<const float> multipliers, Algebra& algebra) {
  const std::int64_t groups = sums.rows / group_size;
  const auto places = [](std::int64_t group) { return Range{group * group_size, (group + 1) * group_size}; };
  std::vector<OwnedRows> transforms;
  transforms.reserve(groups);
  for (std::int64_t group = 0; group < groups; ++group)
    transforms.push_back(transform_of(multipliers.subspan(group * group_size)));
  algebra.run(groups, [&](std::int64_t row) {
    OwnedRows half(group_size, group_size);
    for (std::int64_t column = row; column < groups; ++column) {
      const Rows tile = block_of(sums.view(), places(row), places(column));
      algebra.multiply_alone({read_only(tile), transforms[column].read(), half.view()});
      algebra.multiply_alone({transforms[row].read().transposed(), half.read(), tile});
    }
  });
}

/// A few huge inputs, such as the first token's, would make the mean say nothing of the rest.
float median_of_diagonal(const OwnedRows& sums) {
  std::vector<float> diagonal(sums.rows);
  for (std::int64_t i = 0; i < sums.rows; ++i) diagonal[i] = sums[i][i];
  const auto median = diagonal.begin() + (sums.rows - 1) / 2;
  std::ranges::nth_element(diagonal, median);
  return *median;
}

}  // namespace

InputMoments::InputMoments(std::int64_t inputs, bool for_feedback) : squares_(inputs) {
  const std::int64_t groups = ceil_div(inputs, group_size);
  const std::int64_t blocks = for_feedback ? ceil_div(groups, most_block_groups) : 0;
  for (std::int64_t index = 0; index < blocks; ++index) {
    const Range own = even_part(groups, blocks, index);
    const Range places{own.begin * group_size, own.end * group_size};
    blocks_.push_back({places, OwnedRows(places.size(), places.size())});
  }
}

void InputMoments::add(const ConstRows& x, Algebra& algebra) {
  tokens_ += x.rows;
  for (Block& block : blocks_) {
    const Range real{block.inputs.begin, std::min(block.inputs.end, x.columns)};
    algebra.add_gram(block_of(block.sums.view(), {0, real.size()}, {0, real.size()}),
                     block_of(x, {0, x.rows}, real));
    for (std::int64_t i = 0; i < real.size(); ++i) squares_[real.begin + i] = block.sums[i][i];
  }
  if (!blocks_.empty()) return;
  const std::int64_t tasks = std::min<std::int64_t>(ceil_div(x.columns, 256), algebra.device().threads());
  algebra.run(tasks, [&](std::int64_t task) {
    const Range own = even_part(x.columns, tasks, task);
    for (std::int64_t row = 0; row < x.rows; ++row) {
      const float* const values = x.address(row, 0);
      for (std::int64_t i = own.begin; i < own.end; ++i) squares_[i] += double{values[i]} * values[i];
    }
  });
}

bool InputMoments::is_finite() const {
  return std::isfinite(std::accumulate(squares_.begin(), squares_.end(), 0.0));
}

std::vector<double> InputMoments::power() const {
  std::vector<double> power = squares_;
  const auto median = power.begin() + std::ssize(power) / 2;
  std::ranges::nth_element(power, median);
  const double even = *median * even_tokens / static_cast<double>(std::max<std::int64_t>(tokens_, 1));
  std::ranges::transform(squares_, power.begin(), [&](double sum) {
    // Feedback takes care of loud inputs too, and does best if balancing leaves it half of that work.
    return blocks_.empty() ? sum + even : std::sqrt(sum + even);
  });
  return power;
}

std::vector<blas::Feedback> InputMoments::take_feedback(std::span<const float> header, Algebra& algebra) {
  std::vector<blas::Feedback> feedback;
  for (auto& [inputs, sums] : blocks_) {
    transform_moments(sums, header.subspan(inputs.begin), algebra);
    const float median = median_of_diagonal(sums);
    const float damping = std::isnormal(median) ? median * damping_for(sums.rows, tokens_) : 1;
    for (std::int64_t i = 0; i < sums.rows; ++i) sums[i][i] += damping;
    algebra.factor(sums.view(), damping);
    for (std::int64_t i = 0; i < sums.rows; ++i) {
      const float inverse = 1 / sums[i][i];
      std::for_each(sums[i] + i + 1, sums[i] + sums.columns, [=](float& share) { share *= inverse; });
      sums[i][i] *= sums[i][i] / damping;
    }
    feedback.push_back({inputs, std::move(sums.values)});
  }
  blocks_.clear();
  return feedback;
}

}  // namespace pestle::quantizer
