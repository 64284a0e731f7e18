#include "tune/search.hpp"

#include <algorithm>
#include <numeric>

namespace pestle::tune {
namespace {

constexpr std::size_t few_variants = 8;

std::vector<std::size_t> all_but_the_first(std::size_t variants) {
  std::vector<std::size_t> indices(variants - 1);
  std::iota(indices.begin(), indices.end(), 1);
  return indices;
}

}  // namespace

std::size_t trials_for(std::size_t variants) {
  return variants <= few_variants ? variants - 1 : variants / 5;
}

std::size_t guided_search(CostModel& model, std::span<const Features> variants, Measure measure,
                          FunctionRef<bool()> has_time) {
  model.consider(variants);
  model.observe(0, 0);
  std::vector<std::size_t> untried = all_but_the_first(variants.size());
  std::vector<std::size_t> tried{0};
  while (tried.size() <= trials_for(variants.size()) && has_time()) {
    const auto next = std::ranges::min_element(untried, {}, [&](std::size_t variant) {
      const auto [mean, deviation] = model.estimate(variant);
      return mean - deviation;
    });
    model.observe(*next, measure(*next));
    tried.push_back(*next);
    untried.erase(next);
  }
  // The model has averaged the noise over neighbours, which one lucky measurement has not.
  return std::ranges::min(tried, {}, [&](std::size_t variant) { return model.estimate(variant).mean; });
}

std::size_t random_search(std::size_t variants, Measure measure, std::mt19937& generator) {
  std::vector<std::size_t> order = all_but_the_first(variants);
  std::ranges::shuffle(order, generator);
  std::pair<double, std::size_t> best{0, 0};
  for (const std::size_t variant : std::span(order).first(trials_for(variants)))
    best = std::min(best, {measure(variant), variant});
  return best.second;
}

}  // namespace pestle::tune
