#include "api/prepared_model.hpp"

#include <algorithm>
#include <utility>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "base/topology.hpp"
#include "compiler/compile.hpp"

namespace pestle {
namespace {

/// Unless told otherwise, keys and values get address space for this many full contexts, memory permitting.
constexpr std::int64_t max_full_contexts = 256;
/// And a service keeps the pages of finished replies up to the larger of these two.
constexpr std::int64_t cached_contexts = 4;
constexpr std::int64_t cached_bytes = 256 << 20;
/// A GPU's pages are all taken at once, so by default they leave room for other models.
constexpr std::int64_t gpu_full_contexts = 32;
/// Of a GPU's memory, for the kernels' scratch and the driver's graphs.
constexpr std::int64_t gpu_spare_share = 16;

std::int64_t fixed_bytes_of(const compiler::Plan& plan) { return plan.weight_bytes + plan.arena_bytes; }

PageCounts choose_page_counts(const CompiledModel& model, const DraftChoice& draft,
                              const device::Device& device, int sharers, const LoadOptions& options) {
  // A rank that has no attention sets no limit.
  const std::int64_t page_bytes = std::max<std::int64_t>(model.plan.page_bytes + draft.page_bytes(), 1);
  const std::int64_t fixed_bytes = fixed_bytes_of(model.plan) + draft.fixed_bytes();
  const auto free = static_cast<std::int64_t>(device.memory_bytes()) / sharers;
  const std::int64_t gpu_room = std::max<std::int64_t>(free - free / gpu_spare_share - fixed_bytes, 0);
  if (options.kv_memory) {
    if (std::cmp_less(*options.kv_memory, page_bytes)) {
      fail("--kv-memory is {} bytes, but one page of {} tokens takes {}", *options.kv_memory,
           device::page_tokens, page_bytes);
    }
    const auto pages = static_cast<std::int64_t>(*options.kv_memory / page_bytes);
    const std::uint64_t most = device.traits().is_host ? device.memory_bytes() : gpu_room;
    if (*options.kv_memory <= most) return {pages, pages};
    options.observer.warn(fmt::format(
        "--kv-memory is not used: it is more than the {} that there is room for", format_bytes(most)));
  }
  const std::int64_t context_pages = engine::pages_for(model.info.context);
  if (!device.traits().is_host) {
    const std::int64_t fitting = gpu_room / page_bytes;
    const std::int64_t wanted = std::clamp(fitting / 2, context_pages, gpu_full_contexts * context_pages);
    const std::int64_t pages = std::max<std::int64_t>(std::min(wanted, fitting), 1);
    return {pages, pages};
  }
  const auto memory =
      static_cast<std::int64_t>(std::min(device.memory_bytes(), free_memory_bytes())) / sharers;
  // Mapped weights can be paged out, so even a model larger than the free memory gets some room.
  const std::int64_t room = std::max(memory / 10 * 9 - fixed_bytes, memory / 16);
  const auto pages = std::clamp<std::int64_t>(room / page_bytes, 1, max_full_contexts * context_pages);
  return {pages, std::min(pages / 2, std::max(cached_contexts * context_pages, cached_bytes / page_bytes))};
}

}  // namespace

void require_room(const CompiledModel& compiled, std::int64_t draft_bytes, const device::Device& device,
                  std::int64_t memory_bytes, const LoadOptions& options) {
  const std::int64_t needed = fixed_bytes_of(compiled.plan) + draft_bytes;
  if (needed <= memory_bytes) return;
  std::string advice = "it would fit without --draft";
  compiler::PlanOptions narrower = compiled.plan.options;
  for (std::int64_t bytes = fixed_bytes_of(compiled.plan); bytes > memory_bytes;) {
    narrower.weight_bits = narrower.weight_bits == 0 ? 8 : 4;
    bytes = fixed_bytes_of(compiler::compile(compiled.graph, device, narrower));
    if (bytes <= memory_bytes) {
      advice = fmt::format("with --quant q{} it would fit, in {}", narrower.weight_bits, format_bytes(bytes));
    } else if (narrower.weight_bits == 4) {
      advice = fmt::format("even with --quant q4 it would need {}{}", format_bytes(bytes),
                           narrower.whole_sequences ? "" : "; --parallel splits it over machines or GPUs");
      break;
    }
  }
  fail("{}: the model needs {} of memory, but {} has {} {}; {}", compiled.info.folder.string(),
       format_bytes(needed), names_gpu(options) ? options.device : "this process", format_bytes(memory_bytes),
       names_gpu(options) ? "free" : "at most", advice);
}

PreparedModel::PreparedModel(const std::filesystem::path& folder, std::unique_ptr<device::Device> opened,
                             const LoadOptions& options, const compiler::Shard& shard, int sharers)
    : device(std::move(opened)),
      memory_bytes(static_cast<std::int64_t>(device->memory_bytes()) / sharers),
      compiled(compile_model(folder, *device, options, shard)),
      draft(compiled, *device, options),
      pages(choose_page_counts(compiled, draft, *device, sharers, options)) {}

void PreparedModel::require_room(const LoadOptions& options) const {
  pestle::require_room(compiled, draft.fixed_bytes(), *device, memory_bytes, options);
}

ModelInfo PreparedModel::info() const {
  ModelInfo result = compiled.info;
  result.usable_context = static_cast<int>(std::min<std::int64_t>(
      result.context,
      engine::Capacity::of(compiled.plan, pages.all).longest_sequence() * device::page_tokens));
  return result;
}

}  // namespace pestle
