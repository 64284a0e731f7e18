#pragma once

#include <memory>
#include <optional>

#include "cpu/cpu_device.hpp"
#include "cpu/product_timer.hpp"
#include "engine/executor.hpp"
#include "loading/model_compilation.hpp"
#include "tune/race.hpp"
#include "tune/variants.hpp"

namespace pestle {

/// All of a model's products that have one shape.
class ProductGroup {
 public:
  ProductGroup(std::string group_name, const std::vector<device::Kernel>& kernels, cpu::CpuDevice& device,
               const device::Buffer& weights, std::int64_t max_rows, const Observer& observer);

  tune::Variants variants(std::int64_t rows) const { return tune::variants_of(format, rows, isa_); }
  /// Against the untuned blocking, unless `holder` is given.
  tune::Race race(const blas::Blocking& challenger, std::int64_t rows, int rounds,
                  const std::optional<blas::Blocking>& holder = std::nullopt);

  const std::string name;
  const device::MatrixFormat format;

 private:
  Isa isa_;
  const Observer& observer_;
  cpu::ProductTimer timer_;
};

/// A loaded model, whose products and steps can be timed with any tuning.
class TuningSubject {
 public:
  TuningSubject(std::string_view model, const LoadOptions& options);

  const cpu::CpuDevice& device() const { return *device_; }
  std::uint64_t fingerprint() const { return cpu::fingerprint_of(model_.plan.kernels); }
  std::span<const std::unique_ptr<ProductGroup>> groups() const { return groups_; }
  /// The rows that a class is tuned at, and then those that its choice is checked at. Empty if no step has so
  /// many.
  std::vector<std::int64_t> rows_of(int row_class) const;

  /// Whole steps of `rows` tokens, tuned against untuned, for as many rounds as there is time for.
  tune::Race race_steps(const cpu::Tuning& tuning, std::int64_t rows, double seconds);

 private:
  const Observer& observer_;
  std::unique_ptr<cpu::CpuDevice> device_;
  CompiledModel model_;
  std::int64_t max_rows_;
  std::optional<engine::Executor> executor_;
  std::vector<std::unique_ptr<ProductGroup>> groups_;
};

}  // namespace pestle
