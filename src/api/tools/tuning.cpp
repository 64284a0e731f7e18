#include "api/tools/tuning.hpp"

#include <cmath>
#include <numeric>

#include "api/tools/tuning_subject.hpp"
#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "blas/product.hpp"
#include "device/matrix_panels.hpp"
#include "quantizer/tuned_guesses.hpp"
#include "tune/search.hpp"
#include "tune/tuning_file.hpp"

namespace pestle {
namespace {

constexpr int trial_rounds = 3;
constexpr int check_rounds = 15;
/// How the time is shared among the row classes, and how much of a class's goes to the search.
constexpr std::array<double, cpu::row_classes> class_shares{1, 1, 3, 10};
constexpr double search_share = 0.55;

std::filesystem::path required_cache() {
  std::filesystem::path cache = cache_directory();
  if (cache.empty()) fail("there is no cache to keep the tuning in; set HOME or PESTLE_CACHE");
  return cache;
}

std::string describe_task(const ProductGroup& group, std::int64_t rows) {
  return fmt::format("{} row{} of {}", rows, rows == 1 ? "" : "s", group.name);
}

class Tuner {
 public:
  Tuner(TuningSubject& subject, double seconds, const TuningProgress& progress)
      : subject_(subject), seconds_(seconds), progress_(progress) {}

  /// Replaces the model's entries for that class in `tuning`.
  TunedStep tune(int row_class, const std::vector<std::int64_t>& rows, cpu::Tuning& tuning) {
    const double share =
        class_shares.at(row_class) / std::reduce(class_shares.begin() + row_class, class_shares.end());
    const double end = std::lerp(clock_.seconds(), seconds_, share);
    const double search_end = std::lerp(clock_.seconds(), end, search_share);
    TunedStep step{rows[0]};
    cpu::Tuning found;
    for (const auto& group : subject_.groups()) {
      const auto left = static_cast<double>(subject_.groups().size() - step.products.size());
      step.products.push_back(search(*group, rows, std::lerp(clock_.seconds(), search_end, 1 / left)));
      if (step.products.back().speedup != 1)
        found[{subject_.fingerprint(), group->format, row_class}] = step.products.back().blocking;
      tuning.erase({subject_.fingerprint(), group->format, row_class});
    }
    if (found.empty()) return step;
    report(fmt::format("whole steps of {} token{}", rows[0], rows[0] == 1 ? "" : "s"));
    const tune::Race race = subject_.race_steps(found, rows[0], end - clock_.seconds());
    step.speedup = std::exp(-race.log_ratio());
    step.is_kept = race.is_won();
    if (step.is_kept) tuning.merge(found);
    return step;
  }

 private:
  void report(const std::string& task) const { progress_(std::min(1.0, clock_.seconds() / seconds_), task); }

  TunedProduct search(ProductGroup& group, const std::vector<std::int64_t>& rows, double end) {
    const tune::Variants variants = group.variants(rows[0]);
    TunedProduct product{group.name, variants.blockings.size(), 0, variants.blockings[0]};
    product.is_streamed = is_streamed(rows[0], device::layout_of(group.format), subject_.device().isa());
    const double start = clock_.seconds();
    const auto measure = [&](std::size_t variant) {
      report(describe_task(group, rows[0]));
      ++product.trials;
      return group.race(variants.blockings[variant], rows[0], trial_rounds).log_ratio();
    };
    const auto has_time = [&] {
      const double each = product.trials == 0 ? 0 : (clock_.seconds() - start) / product.trials;
      return clock_.seconds() + each * (1.0 + 1.0 * check_rounds / trial_rounds) < end;
    };
    const std::size_t best = guided_search(model_, variants.features, measure, has_time);
    if (best == 0) return product;
    // The winner of many noisy trials was probably lucky, so it has to win again.
    const tune::Race check = group.race(variants.blockings[best], rows[0], check_rounds);
    const auto is_slower = [&](std::int64_t other) {
      return group.race(variants.blockings[best], other, check_rounds).log_ratio() > 0;
    };
    if (!check.is_won() || std::ranges::any_of(std::span(rows).subspan(1), is_slower)) return product;
    product.blocking = variants.blockings[best];
    product.speedup = std::exp(-check.log_ratio());
    return product;
  }

  TuningSubject& subject_;
  double seconds_;
  const TuningProgress& progress_;
  Stopwatch clock_;
  tune::CostModel model_;
};

/// The searches draw on one table of trials. Their choices are then timed afresh, against the exhaustive one.
SearchComparison compare(ProductGroup& group, std::int64_t rows, tune::CostModel& model) {
  constexpr int random_searches = 8;
  constexpr int judging_rounds = 41;
  const tune::Variants variants = group.variants(rows);
  const std::size_t count = variants.blockings.size();
  std::vector<double> table{0};
  while (table.size() < count)
    table.push_back(group.race(variants.blockings[table.size()], rows, trial_rounds).log_ratio());
  const auto measure = [&](std::size_t variant) { return table[variant]; };

  // Noise alone would decide among the leaders, so they run again for longer.
  std::vector<std::size_t> ranking(count);
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, {}, measure);
  std::pair<double, std::size_t> best{0, 0};
  for (const std::size_t leader : std::span(ranking).first(std::min<std::size_t>(count, 8)))
    best = std::min(best, {group.race(variants.blockings[leader], rows, check_rounds).log_ratio(), leader});

  std::map<std::size_t, double> judged{{best.second, 1}};
  const auto judge = [&](std::size_t variant) {
    if (!judged.contains(variant)) {
      judged[variant] = std::exp(
          group.race(variants.blockings[variant], rows, judging_rounds, variants.blockings[best.second])
              .log_ratio());
    }
    return judged[variant];
  };
  SearchComparison result{
      group.name, rows,
      count,      tune::trials_for(count),
      judge(0),   judge(guided_search(model, variants.features, measure, [] { return true; }))};
  std::mt19937 generator(count);
  for (int i = 0; i < random_searches; ++i)
    result.random += judge(tune::random_search(count, measure, generator)) / random_searches;
  return result;
}

}  // namespace

TuningResult tune_model(std::string_view model, const LoadOptions& options, double seconds,
                        const TuningProgress& progress) {
  if (!(seconds > 0) || std::isinf(seconds))
    reject_argument("tuning needs a time of more than 0 seconds, not {}", seconds);
  const std::filesystem::path cache = required_cache();
  TuningSubject subject(model, options);
  TuningResult result{tune::tuning_file(cache, subject.device())};
  cpu::Tuning tuning = tune::read_tuning(cache, subject.device(), {});
  // Written first too, so that a cache that cannot be written wastes no time.
  tune::write_tuning(result.file, tuning);
  Tuner tuner(subject, seconds, progress);
  for (int row_class = 0; row_class < cpu::row_classes; ++row_class) {
    if (const auto rows = subject.rows_of(row_class); !rows.empty())
      result.steps.push_back(tuner.tune(row_class, rows, tuning));
  }
  tune::write_tuning(result.file, tuning);
  return result;
}

std::filesystem::path tune_guesses(std::string_view model, const LoadOptions& options,
                                   const TuningProgress& progress) {
  required_cache();
  if (names_gpu(options)) reject_argument("fitted guesses are only for the CPU, not \"{}\"", options.device);
  return quantizer::fit_guesses(model, *open_cpu(options), options.observer, [&](double share) {
    options.observer.throw_if_cancelled();
    progress(share, "fitting guesses");
  });
}

std::vector<SearchComparison> compare_searches(std::string_view model, const LoadOptions& options,
                                               const TuningProgress& progress) {
  constexpr int first_class = cpu::row_classes - 2;
  TuningSubject subject(model, options);
  std::vector<SearchComparison> results;
  for (int row_class = first_class; row_class < cpu::row_classes; ++row_class) {
    const std::vector<std::int64_t> rows = subject.rows_of(row_class);
    if (rows.empty()) continue;
    tune::CostModel cost_model;
    for (const auto& group : subject.groups()) {
      progress(results.size() / (2.0 * subject.groups().size()), describe_task(*group, rows[0]));
      results.push_back(compare(*group, rows[0], cost_model));
    }
  }
  return results;
}

}  // namespace pestle
