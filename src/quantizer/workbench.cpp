#include "quantizer/workbench.hpp"

#include <algorithm>
#include <utility>

#include "cpu/matrix_packer.hpp"
#include "engine/executor.hpp"

namespace pestle::quantizer {

using device::Space;

std::vector<engine::Batch> in_batches(std::span<const Passage> passages, std::int64_t most_tokens) {
  std::vector<engine::Batch> batches;
  for (const Passage& passage : passages) {
    if (batches.empty() || std::ssize(batches.back().token_ids) + std::ssize(passage.tokens) > most_tokens)
      batches.emplace_back(engine::Capacity{});
    engine::Batch& batch = batches.back();
    batch.append(passage.tokens, 0, passage.prompt_length);
    batch.long_flags.resize(batch.token_ids.size());
  }
  return batches;
}

std::vector<device::WeightMatrix*> matrices_of(device::Kernel& kernel) {
  if (auto* embed = std::get_if<device::Embed>(&kernel.operation)) return {&embed->table};
  if (auto* linear = std::get_if<device::Linear>(&kernel.operation)) return {&linear->weight};
  std::vector<device::WeightMatrix*> matrices;
  if (auto* heads = std::get_if<device::HeadLinear>(&kernel.operation)) {
    for (device::WeightMatrix& matrix : heads->weights) matrices.push_back(&matrix);
  }
  if (auto* experts = std::get_if<device::Experts>(&kernel.operation)) {
    for (device::WeightMatrix& matrix : experts->up) matrices.push_back(&matrix);
    for (device::WeightMatrix& matrix : experts->down) matrices.push_back(&matrix);
  }
  return matrices;
}

Workbench::Workbench(cpu::CpuDevice& device, compiler::Plan plan, std::int64_t spare_bytes)
    : device_(device), plan_(std::move(plan)), spare_bytes_(spare_bytes) {
  const auto provide = [&](Space space, std::int64_t bytes) {
    buffers_[static_cast<std::size_t>(space)] = device.allocate(bytes);
  };
  provide(Space::weights, plan_.weight_bytes + spare_bytes);
  provide(Space::constants, std::ssize(plan_.constants) * sizeof(float));
  provide(Space::inputs, plan_.inputs.paging.page_table.offset);
  provide(Space::arena, plan_.arena_bytes);
  provide(Space::cache, 0);
  device.upload(std::as_bytes(std::span(plan_.constants)), buffer(Space::constants), 0);
}

std::byte* Workbench::address(Space space, std::int64_t offset) const {
  return static_cast<device::HostBuffer&>(buffer(space)).data() + offset;
}

const device::WeightSource& Workbench::source_of(const device::WeightMatrix& matrix) const {
  return *std::ranges::lower_bound(plan_.weights, matrix.offset, {},
                                   [](const device::WeightSource& source) { return source.matrix.offset; });
}

std::vector<const device::Kernel*> Workbench::live_before(std::int64_t next) const {
  std::vector<const device::Kernel*> live;
  for (std::int64_t i = 0; i < next; ++i) {
    if (std::cmp_greater_equal(plan_.lifetimes[i].last, next) || i + 1 == all_kernels().end)
      live.push_back(&plan_.kernels[i]);
  }
  return live;
}

std::vector<Range> Workbench::stages() const {
  std::int64_t width = 0;
  std::vector<Range> stages;
  Range stage;
  bool has_weights = false;
  for (device::Kernel kernel : plan_.kernels) {
    if (std::holds_alternative<device::Embed>(kernel.operation)) width = std::max(width, kernel.out.columns);
    has_weights = has_weights || !matrices_of(kernel).empty();
    std::int64_t live_columns = 0;
    for (const device::Kernel* live : live_before(++stage.end)) {
      // Rotary tables live throughout, and count for nothing beside a real model's residual stream.
      if (live->out.columns >= width || live == &plan_.kernels[stage.end - 1])
        live_columns += live->out.columns;
    }
    if (stage.end < all_kernels().end && (!has_weights || live_columns > width)) continue;
    stages.push_back(stage);
    stage.begin = stage.end;
    has_weights = false;
  }
  return stages;
}

void Workbench::pack(const device::WeightSource& source, std::span<const double> input_power) {
  std::byte* next = address(Space::weights, source.matrix.offset);
  device_.with_threads([&](ThreadPool& pool) {
    cpu::pack_matrix(source, input_power, device_.packed_bytes(source.matrix.format), pool,
                     [&](std::int64_t bytes) { return std::exchange(next, next + bytes); });
  });
  std::ranges::for_each(source.parts, ir::release_pages);
}

void Workbench::pack(Range places) {
  for (device::Kernel kernel : kernels(places)) {
    std::vector<device::WeightMatrix*> matrices = matrices_of(kernel);
    if (auto* linear = std::get_if<device::Linear>(&kernel.operation); linear != nullptr && linear->scan)
      matrices.push_back(&*linear->scan);
    for (const device::WeightMatrix* matrix : matrices) {
      const device::WeightSource& source = source_of(*matrix);
      std::vector<double> power(matrix->format.inputs, 1);
      if (source.input_power && !keeps_codes(source))
        device_.with_threads([&](ThreadPool& pool) {
          power = source.input_power(pool, [](const ir::Constant& part) { release_pages(part); });
        });
      pack(source, power);
    }
  }
}

blas::PackedMatrix Workbench::packed(const device::WeightMatrix& matrix) const {
  return cpu::packed_in(buffer(Space::weights), matrix);
}

std::span<std::byte> Workbench::bytes_of_result(const device::Kernel& kernel) const {
  return {address(kernel.out.space, kernel.out.offset),
          size_.count(kernel.rows) * kernel.out.stride * sizeof(float)};
}

void Workbench::resume(const engine::Batch& batch, std::int64_t next, const Snapshot& snapshot) {
  size_ = engine::upload_step(batch, plan_.inputs, device_, buffer(Space::inputs));
  const std::byte* from = snapshot.data();
  for (const device::Kernel* kernel : live_before(next)) {
    const std::span<std::byte> place = bytes_of_result(*kernel);
    std::copy_n(std::exchange(from, from + place.size()), place.size(), place.data());
  }
}

void Workbench::run(std::span<const device::Kernel> kernels) {
  if (kernels.empty()) return;
  device::Bindings bindings;
  std::ranges::transform(buffers_, bindings.buffers.begin(), [](const auto& owned) { return owned.get(); });
  device_.launch(*device_.load({kernels.begin(), kernels.end()}, bindings), size_);
}

Workbench::Snapshot Workbench::snapshot(std::int64_t next) const {
  const std::vector<const device::Kernel*> live = live_before(next);
  std::size_t bytes = 0;
  for (const device::Kernel* kernel : live) bytes += bytes_of_result(*kernel).size();
  Snapshot values;
  values.reserve(bytes);
  for (const device::Kernel* kernel : live) {
    const std::span<const std::byte> own = bytes_of_result(*kernel);
    values.insert(values.end(), own.begin(), own.end());
  }
  return values;
}

ConstRows Workbench::value(const device::Operand& operand, const ir::Rows& rows) const {
  return {reinterpret_cast<const float*>(address(operand.space, operand.offset)), size_.count(rows),
          operand.columns, blas::Layout::row_major, operand.stride};
}

}  // namespace pestle::quantizer
