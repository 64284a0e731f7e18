#include "quantizer/divergence.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "compiler/compile.hpp"
#include "engine/distribution.hpp"
#include "quantizer/workbench.hpp"

namespace pestle::quantizer {
namespace {

/// A model that has taken every batch as far as its last stage, whose logits are too large to keep.
class StagedModel {
 public:
  StagedModel(const Subject& subject, std::span<const engine::Batch> batches, cpu::CpuDevice& device,
              const Report& report)
      : bench_(device, plan_for(subject, batches, device)), batches_(batches), snapshots_(batches.size()) {
    for (const Range stage : bench_.stages()) {
      report(static_cast<double>(stage.begin) / static_cast<double>(bench_.all_kernels().end));
      bench_.discard_weights();
      bench_.pack(last_ = stage);
      for (std::size_t batch = 0; stage.end < bench_.all_kernels().end && batch < batches.size(); ++batch) {
        run(batch);
        snapshots_[batch] = bench_.snapshot(stage.end);
      }
    }
  }

  ConstRows logits(std::size_t batch) {
    run(batch);
    return bench_.result();
  }

 private:
  static compiler::Plan plan_for(const Subject& subject, std::span<const engine::Batch> batches,
                                 const device::Device& device) {
    compiler::PlanOptions options{.max_tokens = 1,
                                  .max_outputs = 1,
                                  .whole_sequences = true,
                                  .gives_logits = true,
                                  .stored_bits = subject.bits};
    for (const engine::Batch& batch : batches) {
      options.max_tokens = std::max(options.max_tokens, std::ssize(batch.token_ids));
      options.max_outputs = std::max(options.max_outputs, std::ssize(batch.output_indices));
    }
    return compiler::compile(subject.logits, device, options);
  }

  void run(std::size_t batch) {
    bench_.resume(batches_[batch], last_.begin, snapshots_[batch]);
    bench_.run(bench_.kernels(last_));
  }

  Workbench bench_;
  std::span<const engine::Batch> batches_;
  std::vector<Workbench::Snapshot> snapshots_;
  Range last_;
};

}  // namespace

Divergence divergence_of(const ConstRows& reference, const ConstRows& other, Algebra& algebra) {
  std::vector<Divergence> rows(reference.rows);
  algebra.run(reference.rows, [&](std::int64_t row) {
    const std::span<const float> first(reference.address(row, 0), reference.columns);
    const std::span<const float> second(other.address(row, 0), other.columns);
    const std::optional<TokenId> first_best = engine::find_largest(first);
    const std::optional<TokenId> second_best = engine::find_largest(second);
    if (!first_best || !second_best)
      fail("the model's logits are NaN or infinite, so it cannot be quantized");
    rows[row] = {engine::kl_divergence(first, engine::log_sum_exp(first, first[*first_best]), second,
                                       engine::log_sum_exp(second, second[*second_best])),
                 first_best == second_best ? 1 : 0, 1};
  });
  Divergence all;
  for (const Divergence& row : rows) all.add(row);
  return all;
}

Divergence compare_models(const Subject& reference, const Subject& other, std::span<const Passage> passages,
                          Algebra& algebra, const Report& report) {
  const std::vector<engine::Batch> batches = in_batches(passages, 1);
  StagedModel first(reference, batches, algebra.device(), [&](double share) { report(0.7 * share); });
  StagedModel second(other, batches, algebra.device(), [&](double share) { report(0.7 + 0.2 * share); });
  Divergence all;
  for (std::size_t batch = 0; batch < batches.size(); ++batch) {
    report(0.9 + 0.1 * static_cast<double>(batch) / static_cast<double>(batches.size()));
    all.add(divergence_of(first.logits(batch), second.logits(batch), algebra));
  }
  return all;
}

}  // namespace pestle::quantizer
