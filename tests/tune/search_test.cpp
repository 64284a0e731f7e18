#include "tune/search.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>

#include "support/helpers.hpp"
#include "support/random.hpp"
#include "tune/race.hpp"
#include "tune/tuning_file.hpp"
#include "tune/variants.hpp"

namespace pestle::tune {
namespace {

/// A made-up machine, on which each knob has a best value and the best tile depends on the shape.
double true_cost(const Features& features) {
  const std::array best{features.shape[1] > 3.7 ? 2.0 : 2.5, 1.0, 3.5, 1.0, 0.25};
  double cost = 0;
  for (std::size_t i = 0; i < best.size(); ++i) cost += 0.12 * std::abs(features.knobs[i] - best.at(i));
  return cost;
}

TEST(Search, WithAFifthOfTheTrialsItComesNearTheBestAndBeatsChance) {
  CostModel model;
  test::Random noise(1);
  std::mt19937 generator(1);
  double guided_loss = 0;
  double random_loss = 0;
  for (const std::int64_t inputs : {256, 384, 768, 1536, 3072, 512}) {
    const Variants variants = variants_of({DType::f32, 1024, inputs}, 512, Isa::portable);
    std::vector<double> costs;
    costs.reserve(variants.features.size());
    for (const Features& each : variants.features)
      costs.push_back(true_cost(each) - true_cost(variants.features[0]));
    std::size_t trials = 0;
    const auto measure = [&](std::size_t variant) {
      ++trials;
      return costs[variant] + noise.normal(1, 0.02F)[0];
    };
    const double loss = costs[guided_search(model, variants.features, measure, [] { return true; })] -
                        std::ranges::min(costs);
    EXPECT_EQ(trials, costs.size() / 5);
    EXPECT_LT(loss, 0.03) << inputs;
    guided_loss += loss;
    random_loss += costs[random_search(costs.size(), measure, generator)] - std::ranges::min(costs);
  }
  EXPECT_LT(guided_loss, random_loss / 2);
}

TEST(Search, WithNoTimeItKeepsTheUntunedVariant) {
  CostModel model;
  const auto measure = [](std::size_t) { return -1.0; };
  EXPECT_EQ(guided_search(model, variants_of({DType::f32, 64, 64}, 16, Isa::portable).features, measure,
                          [] { return false; }),
            0);
}

TEST(Race, DriftWinsNothingAndASteadyGainDoes) {
  const auto race = [](int rounds, double challenger_share) {
    double seconds = 1;
    return Race()
        .add_rounds(rounds,
                    [&](bool challenger) { return (seconds *= 0.98) * (challenger ? challenger_share : 1); })
        .is_won();
  };
  EXPECT_FALSE(race(15, 1));
  EXPECT_FALSE(race(15, 1.05));
  EXPECT_TRUE(race(15, 0.95));
  EXPECT_FALSE(race(3, 0.5));
}

TEST(TuningFile, IsReadBackWholeOrIgnoredWithAWarning) {
  const test::TemporaryFolder cache;
  const cpu::CpuDevice device({.threads = 1});
  int warnings = 0;
  const Observer observer{.on_warning = [&](std::string_view) { ++warnings; }};
  const cpu::Tuning tuning{
      {{UINT64_MAX, {DType::bf16, 70, 33, true, WeightFormat::rotated(4)}, 3}, {4, 2, 66, 12, 64, 0}},
      {{0, {DType::f32, 1, 1}, 0}, {}}};
  const std::filesystem::path file = tuning_file(cache.path(), device);
  write_tuning(file, tuning);
  EXPECT_EQ(read_tuning(cache.path(), device, observer), tuning);
  EXPECT_THAT(read_tuning(cache.path(), cpu::CpuDevice({.threads = 2}), observer), testing::IsEmpty());
  EXPECT_EQ(warnings, 0);

  const std::string text = read_file(file);
  std::vector<std::string> damaged{text + text, "pestle tuning 2\nend\n",
                                   "pestle tuning 1\n0 0 0 1 1 0 3 7 4 264 192 8 0\nend\n"};
  for (std::size_t length = 0; length + 1 < text.size(); ++length) damaged.push_back(text.substr(0, length));
  for (const std::string& each : damaged) {
    std::ofstream(file) << each;
    EXPECT_THAT(read_tuning(cache.path(), device, observer), testing::IsEmpty()) << each;
  }
  EXPECT_EQ(warnings, damaged.size());
}

}  // namespace
}  // namespace pestle::tune
