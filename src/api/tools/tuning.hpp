// Searching for the quickest way to run a model's products on this machine.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cpu/tuning.hpp"
#include "pestle/model.hpp"

namespace pestle {

/// Told of the share of the work that is done, and of what is next.
using TuningProgress = std::function<void(double share, const std::string& task)>;

struct TunedProduct {
  std::string name;
  std::size_t variants = 0;
  int trials = 0;
  blas::Blocking blocking;
  double speedup = 1;        ///< Exactly 1 if it stays untuned.
  bool is_streamed = false;  ///< Only the prefetch distance then counts.
};

/// One class of row counts.
struct TunedStep {
  std::int64_t rows = 0;
  std::vector<TunedProduct> products;
  double speedup = 1;  ///< Of the whole model's step.
  bool is_kept = false;
};

struct TuningResult {
  std::filesystem::path file;
  std::vector<TunedStep> steps;
};

/// Remembers a step's blockings only if the whole model is clearly faster with them. The `seconds` start once
/// the model is loaded; a measurement that has begun is finished.
TuningResult tune_model(std::string_view model, const LoadOptions& options, double seconds,
                        const TuningProgress& progress);

/// Fits what `--draft auto` guesses by, on text that the model writes. Returns the cache's file for it.
std::filesystem::path tune_guesses(std::string_view model, const LoadOptions& options,
                                   const TuningProgress& progress);

/// Times are relative to the best variant that an exhaustive search finds.
struct SearchComparison {
  std::string name;
  std::int64_t rows = 0;
  std::size_t variants = 0;
  std::size_t trials = 0;
  double untuned = 0;
  double guided = 0;
  double random = 0;  ///< The mean of several searches.
};

/// Measures every variant of every product of many rows. The cost model has seen only the shapes before each.
std::vector<SearchComparison> compare_searches(std::string_view model, const LoadOptions& options,
                                               const TuningProgress& progress);

}  // namespace pestle
