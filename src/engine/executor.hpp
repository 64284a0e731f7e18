#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/page_memory.hpp"
#include "compiler/plan.hpp"
#include "device/device.hpp"
#include "engine/batch.hpp"

namespace pestle::engine {

/// Queues the copies of a step's lists to a plan's inputs, and returns its size.
device::StepSize upload_step(const Batch& batch, const compiler::InputLayout& layout, device::Device& device,
                             device::Buffer& inputs, std::int64_t best = 0);

/// A plan on a device, with all the memory that it will ever use.
class Executor {
 public:
  /// Keeps nothing of the plan's weight sources, so the checkpoint can be unmapped afterwards.
  Executor(device::Device& device, const compiler::Plan& plan, std::int64_t pages, const Observer& observer);
  /// The same, but with the keys and values of `other`, whose plan must lay them out alike.
  Executor(const Executor& other, const compiler::Plan& plan, const Observer& observer);
  /// Runs the plan of `other` beside it, with the same weights, which `device` must be able to read.
  Executor(device::Device& device, const compiler::Plan& plan, const Executor& other);

  device::Device& device() const { return device_; }
  const Capacity& capacity() const { return capacity_; }
  std::int64_t result_columns() const { return result_.columns; }

  const device::Buffer& weights() const {
    return *buffers_[static_cast<std::size_t>(device::Space::weights)];
  }

  /// Has the device load the same plan again, on the same buffers.
  void reload(const compiler::Plan& plan);
  /// Queued ahead of the next run.
  void copy_frames(std::span<const FrameCopy> copies);
  std::int64_t frame_bytes() const { return frame_bytes_; }
  /// Both are queued, and take some of a frame's bytes from `offset` on.
  void download_frame(FrameId frame, std::int64_t offset, std::span<std::byte> to) const;
  void upload_frame(std::span<const std::byte> from, FrameId frame, std::int64_t offset);
  /// Whether any step has thrown, which leaves its pages with rubbish. No step may be under way.
  bool has_failed() const { return unfinished_steps_ > 0; }
  /// Frees the memory of frames that hold nothing, in ascending order. No step may be under way.
  void discard_frames(std::span<const FrameId> frames);
  /// Frees the memory of the rows that `run` has returned.
  void discard_rows() { downloaded_.discard(0, downloaded_.size()); }
  /// As `device::Program` does.
  void use_arrays(std::span<std::byte* const> arrays) { program_->use_arrays(arrays); }
  void time_kernels(std::span<double> ends) { program_->time_kernels(ends); }

  /// Runs a step, and leaves its results on the device.
  void compute(const Batch& batch, std::int64_t best);
  /// One row for each output index, valid until the next call. Allocates nothing. If `best` is not
  /// 0, a value that is below that many others in its row may be left as minus infinity.
  std::span<const float> run(const Batch& batch, std::int64_t best = 0) { return run(batch, best, {}, {}); }
  /// Whether the device picks tokens itself.
  bool can_draw() const { return sampler_ != nullptr; }
  /// The same, but a row that has a draw gives its token, and its values are not fetched. They go by row.
  std::span<const float> run(const Batch& batch, std::int64_t best, std::span<const device::Draw> draws,
                             std::span<TokenId> tokens);
  std::span<const float> row(std::span<const float> rows, std::int64_t index) const {
    return rows.subspan(index * result_.columns, result_.columns);
  }
  /// Copies one row of a value that the last step has left in the arena.
  void read_row(const device::Operand& value, std::int64_t index, std::span<float> to) const;

 private:
  Executor(device::Device& device, const compiler::Plan& plan, std::int64_t pages,
           std::shared_ptr<device::Buffer> cache, std::shared_ptr<device::Buffer> weights);

  void launch(const Batch& batch, std::int64_t best);
  void finish_step();
  device::Buffer& buffer(device::Space space) const { return *buffers_[static_cast<std::size_t>(space)]; }

  device::Device& device_;
  Capacity capacity_;
  std::int64_t frame_bytes_;
  compiler::InputLayout inputs_;
  device::Operand result_;
  std::array<std::shared_ptr<device::Buffer>, device::space_count> buffers_;
  std::unique_ptr<device::Program> program_;
  std::unique_ptr<device::Sampler> sampler_;
  /// A split model may have to finish an abandoned step while the last one's rows are still in use.
  bool is_whole_;
  PageMemory downloaded_;
  std::int64_t unfinished_steps_ = 0;
};

}  // namespace pestle::engine
