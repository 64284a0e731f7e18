// Runs a plan a few kernels at a time, with only the weights that those need.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "engine/batch.hpp"
#include "quantizer/subject.hpp"

namespace pestle::quantizer {

/// Each passage whole, as many in a step as fit. Logits are wanted after each token that the model wrote.
std::vector<engine::Batch> in_batches(std::span<const Passage> passages, std::int64_t most_tokens);

/// The matrices that a kernel reads.
std::vector<device::WeightMatrix*> matrices_of(device::Kernel& kernel);

class Workbench {
 public:
  /// One batch's work so far: the values that later kernels will read, end to end.
  using Snapshot = std::vector<std::byte>;

  /// There is room for `spare_bytes` of weights after the plan's own. Weights take memory only once packed.
  Workbench(cpu::CpuDevice& device, compiler::Plan plan, std::int64_t spare_bytes = 0);

  const compiler::Plan& plan() const { return plan_; }
  Range all_kernels() const { return {0, std::ssize(plan_.kernels)}; }
  std::span<const device::Kernel> kernels(Range places) const {
    return std::span(plan_.kernels).subspan(places.begin, places.size());
  }
  const device::WeightSource& source_of(const device::WeightMatrix& matrix) const;

  /// Runs of kernels, each about half a layer, between which little more than the residual stream is alive.
  std::vector<Range> stages() const;

  /// `source` says where it goes.
  void pack(const device::WeightSource& source, std::span<const double> input_power);
  /// Packs the matrices that those kernels read.
  void pack(Range places);
  void discard_weights() { buffer(device::Space::weights).discard(0, plan_.weight_bytes + spare_bytes_); }
  blas::PackedMatrix packed(const device::WeightMatrix& matrix) const;

  /// Goes on with a batch from kernel `next`, where `snapshot` was taken. At kernel 0 that is empty.
  void resume(const engine::Batch& batch, std::int64_t next, const Snapshot& snapshot);
  void run(std::span<const device::Kernel> kernels);
  Snapshot snapshot(std::int64_t next) const;

  ConstRows value(const device::Operand& operand, const ir::Rows& rows) const;
  ConstRows result() const { return value(plan_.result, plan_.kernels.back().rows); }

 private:
  device::Buffer& buffer(device::Space space) const { return *buffers_[static_cast<std::size_t>(space)]; }
  std::byte* address(device::Space space, std::int64_t offset) const;
  /// The kernels before `next` whose results it or a later one reads, or which give the plan's result.
  std::vector<const device::Kernel*> live_before(std::int64_t next) const;
  std::span<std::byte> bytes_of_result(const device::Kernel& kernel) const;

  cpu::CpuDevice& device_;
  compiler::Plan plan_;
  std::int64_t spare_bytes_;
  std::array<std::unique_ptr<device::Buffer>, device::space_count> buffers_;
  device::StepSize size_;
};

}  // namespace pestle::quantizer
