#include "engine/executor.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace pestle::engine {

using device::Space;

namespace {

void upload_zeros(Range bytes, device::Device& device, device::Buffer& buffer) {
  static constexpr std::array<std::byte, 4096> zeros{};
  for (; bytes.size() > 0; bytes.begin += std::ssize(zeros))
    device.upload(std::span(zeros).first(std::min(bytes.size(), std::ssize(zeros))), buffer, bytes.begin);
}

}  // namespace

device::StepSize upload_step(const Batch& batch, const compiler::InputLayout& layout, device::Device& device,
                             device::Buffer& inputs, std::int64_t best) {
  const auto send = [&](const auto& array, const device::Operand& place) {
    device.upload(std::as_bytes(std::span(array)), inputs, place.offset);
  };
  const device::StepSize size{std::ssize(batch.token_ids), std::ssize(batch.output_indices),
                              std::ssize(batch.segments), best};
  for (const auto& [input, place] : layout.lists) {
    const auto& [name, list, rows, may_be_short] = declaration(input);
    const Range missing{std::ssize(batch.*list), size.count(rows)};
    if (missing.size() != 0 && !may_be_short) fail("the step lacks the {} that its graph reads", name);
    if (missing.begin > 0) send(batch.*list, place);
    upload_zeros(shifted(scaled(missing, sizeof(std::int32_t)), place.offset), device, inputs);
  }
  if (batch.features.empty()) {
    // Text gathers the first row and multiplies it by 0, so it must be finite.
    upload_zeros(shifted(scaled({0, layout.features.columns}, sizeof(float)), layout.features.offset), device,
                 inputs);
  } else if (layout.features.columns > 0) {
    if (std::ssize(batch.features) > size.tokens * layout.features.columns)
      fail("the step has more features than its graph reads");
    send(batch.features, layout.features);
  }
  send(batch.segments, layout.paging.segments);
  send(batch.page_table, layout.paging.page_table);
  return size;
}

Executor::Executor(device::Device& device, const compiler::Plan& plan, std::int64_t pages,
                   const Observer& observer)
    : Executor(device, plan, pages, device.allocate(pages * plan.page_bytes),
               device.pack(plan.weights, plan.weight_bytes, observer)) {}

Executor::Executor(const Executor& other, const compiler::Plan& plan, const Observer& observer)
    : Executor(other.device_, plan, other.capacity_.pages,
               other.buffers_[static_cast<std::size_t>(Space::cache)],
               other.device_.pack(plan.weights, plan.weight_bytes, observer)) {
  if (frame_bytes_ != other.frame_bytes_ || capacity_.shape.groups() != other.capacity_.shape.groups())
    fail("two plans cannot share pages that they lay out differently");
}

Executor::Executor(device::Device& device, const compiler::Plan& plan, const Executor& other)
    : Executor(device, plan, other.capacity_.pages, device.allocate(other.capacity_.pages * plan.page_bytes),
               other.buffers_[static_cast<std::size_t>(Space::weights)]) {}

Executor::Executor(device::Device& device, const compiler::Plan& plan, std::int64_t pages,
                   std::shared_ptr<device::Buffer> cache, std::shared_ptr<device::Buffer> weights)
    : device_(device),
      capacity_(Capacity::of(plan, pages)),
      frame_bytes_(plan.page_bytes / plan.page_shape.groups()),
      inputs_(plan.inputs),
      result_(plan.result),
      is_whole_(plan.options.shard.ranks == 1),
      // Rows that are read in place need no room, which would count against `ulimit -v`.
      downloaded_(is_whole_ && cache->host_data() != nullptr
                      ? 0
                      : capacity_.outputs * result_.columns * sizeof(float)) {
  const auto provide = [&](Space space, std::shared_ptr<device::Buffer> buffer) {
    buffers_[static_cast<std::size_t>(space)] = std::move(buffer);
  };
  provide(Space::weights, std::move(weights));
  provide(Space::constants, device.allocate(std::ssize(plan.constants) * sizeof(float)));
  provide(Space::inputs,
          device.allocate(inputs_.paging.page_table.offset + capacity_.table_entries() * sizeof(FrameId)));
  provide(Space::arena, device.allocate(plan.arena_bytes));
  provide(Space::cache, std::move(cache));
  reload(plan);
  sampler_ = device.make_sampler(buffer(result_.space), result_, capacity_.outputs);
  device.upload(std::as_bytes(std::span(plan.constants)), buffer(Space::constants), 0);
  device.finish();
}

void Executor::reload(const compiler::Plan& plan) {
  device::Bindings bindings{.largest_step = plan.options.largest_step()};
  std::ranges::transform(buffers_, bindings.buffers.begin(), [](const auto& owned) { return owned.get(); });
  program_ = device_.load(plan.kernels, bindings);
}

void Executor::copy_frames(std::span<const FrameCopy> copies) {
  for (const auto& [from, to] : copies) {
    if (from != to && frame_bytes_ > 0)
      device_.copy(buffer(Space::cache), from * frame_bytes_, to * frame_bytes_, frame_bytes_);
  }
}

void Executor::download_frame(FrameId frame, std::int64_t offset, std::span<std::byte> to) const {
  device_.download(buffer(Space::cache), frame * frame_bytes_ + offset, to);
}

void Executor::upload_frame(std::span<const std::byte> from, FrameId frame, std::int64_t offset) {
  device_.upload(from, buffer(Space::cache), frame * frame_bytes_ + offset);
}

void Executor::discard_frames(std::span<const FrameId> frames) {
  // Neighbours go together, since a page of the system's may lie across two.
  for (std::size_t first = 0, end = 1; first < frames.size(); first = end++) {
    while (end < frames.size() && frames[end] == frames[end - 1] + 1) ++end;
    buffer(Space::cache)
        .discard(frames[first] * frame_bytes_, static_cast<std::int64_t>(end - first) * frame_bytes_);
  }
}

void Executor::launch(const Batch& batch, std::int64_t best) {
  ++unfinished_steps_;
  // Also before the step, since a host program may have taken SIGBUS for itself.
  weights().require_intact();
  device_.launch(*program_, upload_step(batch, inputs_, device_, buffer(Space::inputs), best));
}

void Executor::finish_step() {
  device_.finish();
  weights().require_intact();
  --unfinished_steps_;
}

void Executor::compute(const Batch& batch, std::int64_t best) {
  launch(batch, best);
  finish_step();
}

std::span<const float> Executor::run(const Batch& batch, std::int64_t best,
                                     std::span<const device::Draw> draws, std::span<TokenId> tokens) {
  const std::int64_t outputs = std::ssize(batch.output_indices);
  if (const std::byte* in_place = buffer(result_.space).host_data(); in_place != nullptr && is_whole_) {
    compute(batch, best);
    return {reinterpret_cast<const float*>(in_place + result_.offset),
            static_cast<std::size_t>(outputs * result_.columns)};
  }
  launch(batch, best);
  const std::span<float> rows(reinterpret_cast<float*>(downloaded_.data()), outputs * result_.columns);
  if (!draws.empty()) sampler_->draw(draws, tokens);
  std::int64_t first = 0;
  const auto fetch_until = [&](std::int64_t end) {
    const std::span<float> wanted = rows.subspan(first * result_.columns, (end - first) * result_.columns);
    device_.download(buffer(result_.space), result_.offset + first * result_.columns * sizeof(float),
                     std::as_writable_bytes(wanted));
    first = end + 1;
  };
  for (const device::Draw& draw : draws) fetch_until(draw.row);
  fetch_until(outputs);
  finish_step();
  return rows;
}

void Executor::read_row(const device::Operand& value, std::int64_t index, std::span<float> to) const {
  device_.download(buffer(value.space), value.offset + index * value.stride * sizeof(float),
                   std::as_writable_bytes(to));
  device_.finish();
}

}  // namespace pestle::engine
