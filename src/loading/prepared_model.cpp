#include "loading/prepared_model.hpp"

#include <algorithm>
#include <utility>

#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "compiler/compile.hpp"
#include "device/pack_weights.hpp"
#include "loading/address_room.hpp"
#include "loading/kv_memory.hpp"
#include "loading/no_room.hpp"

namespace pestle {
namespace {

/// Unless told otherwise, keys and values get address space for this many full contexts, memory permitting.
constexpr std::int64_t max_full_contexts = 256;
/// And a service keeps the pages of finished replies up to the larger of these two.
constexpr std::int64_t cached_contexts = 4;
constexpr std::int64_t cached_bytes = 256 << 20;
/// A GPU's pages are all taken at once, so by default they leave room for other models.
constexpr std::int64_t gpu_full_contexts = 32;

std::int64_t fixed_bytes_of(const compiler::Plan& plan) { return plan.weight_bytes + plan.arena_bytes; }

std::int64_t fixed_bytes_of(const CompiledModel& model) {
  return fixed_bytes_of(model.plan) + (model.encoder ? fixed_bytes_of(*model.encoder) : 0);
}

PageCounts choose_page_counts(const PreparedModel& prepared, int sharers,
                              std::optional<std::int64_t> kv_share, const LoadOptions& options) {
  const CompiledModel& model = prepared.compiled;
  // A rank that has no attention sets no limit.
  const std::int64_t page_bytes =
      std::max<std::int64_t>(model.plan.page_bytes + prepared.draft.page_bytes(), 1);
  const std::int64_t state_pages =
      std::max(engine::Capacity::of(model.plan, 0).state_pages(), prepared.draft.state_pages());
  const std::int64_t least = state_pages + 1;
  if (options.kv_memory && std::cmp_less(*options.kv_memory, least * page_bytes)) {
    fail("--kv-memory is {} bytes, but one page of {} tokens takes {}{}", *options.kv_memory,
         device::page_tokens, least * page_bytes,
         model.encoder     ? " with the longest input; a shorter --context needs less"
         : state_pages > 0 ? " with the state of the recurrent layers"
                           : "");
  }
  const KvMemory memory = find_kv_memory(*prepared.device, prepared.fixed_bytes(), sharers, options);
  if (memory.is_chosen) return {memory.bytes / page_bytes, memory.bytes / page_bytes};
  const std::int64_t fitting = std::min(memory.bytes, kv_share.value_or(memory.bytes)) / page_bytes;
  const std::int64_t context_pages = engine::pages_for(model.info.context) + state_pages;
  if (!prepared.device->traits().is_host) {
    const std::int64_t wanted = std::clamp(fitting / 2, context_pages, gpu_full_contexts * context_pages);
    const std::int64_t pages = std::max(std::min(wanted, fitting), least);
    return {pages, pages};
  }
  const auto pages = std::clamp(fitting, least, max_full_contexts * context_pages);
  return {pages, std::min(pages / 2, std::max(cached_contexts * context_pages, cached_bytes / page_bytes))};
}

std::string way_to_fit(const CompiledModel& compiled, bool has_draft, const device::Device& device,
                       std::int64_t room, bool splitting_helps) {
  std::int64_t bytes = fixed_bytes_of(compiled);
  if (bytes <= room) return "it would fit without --draft";
  for (compiler::PlanOptions narrower = compiled.plan.options; narrower.weight_bits != 4;) {
    narrower.weight_bits = narrower.weight_bits == 0 ? 8 : 4;
    bytes = fixed_bytes_of(compiler::compile(compiled.graph, device, narrower));
    if (compiled.encoder) {
      compiler::PlanOptions its_own = compiled.encoder->options;
      its_own.weight_bits = narrower.weight_bits;
      bytes += fixed_bytes_of(compiler::compile(compiled.encoder_graph, device, its_own));
    }
    if (bytes > room) continue;
    return fmt::format("with --quant q{}{} it would fit, in {}", narrower.weight_bits,
                       has_draft ? " and no --draft" : "", format_bytes(bytes));
  }
  return fmt::format("even with --quant q4 it would need {}{}", format_bytes(bytes),
                     splitting_helps ? "; --parallel splits it over machines or GPUs" : "");
}

}  // namespace

void require_room(const CompiledModel& compiled, std::int64_t draft_bytes, const device::Device& device,
                  std::int64_t memory_bytes, const LoadOptions& options) {
  const std::int64_t needed = fixed_bytes_of(compiled) + draft_bytes;
  const AddressRoom addresses(device);
  const std::int64_t room = std::min(memory_bytes, addresses.bytes());
  if (needed <= room) return;
  // The system then drops the experts that were used least, and reads them again from the weight cache.
  const bool can_page = device.traits().is_host && needed <= addresses.bytes() &&
                        needed - compiled.plan.idle_bytes <= room / 4 * 3;
  if (can_page && device::keeps_packed_copy(compiled.plan.weights)) {
    return options.observer.warn(
        fmt::format("the model takes {} and this process has {} of memory, so experts are read from disk as "
                    "they are needed, which is slow",
                    format_bytes(needed), format_bytes(room)));
  }
  const std::string problem =
      fmt::format("{}: the model needs {} of memory", compiled.info.folder.string(), format_bytes(needed));
  if (room < addresses.bytes()) {
    throw NoRoom(
        fmt::format("{}, but {} has {} {}", problem, names_gpu(options) ? options.device : "this process",
                    format_bytes(room), names_gpu(options) ? "free" : "at most"),
        can_page
            ? fmt::format("with PESTLE_KEEP_PACKED=1 it would run slowly, reading its experts from a copy "
                          "that takes {} of disk",
                          format_bytes(compiled.plan.weight_bytes))
            : way_to_fit(compiled, draft_bytes > 0, device, room, !compiled.plan.options.whole_sequences));
  }
  // The next run may have a little more in use, and the advice must hold for it.
  const std::int64_t sure_room = room - (4 << 20);
  throw NoRoom(
      fmt::format(
          "{}, but ulimit -v caps this process at {}, which leaves {} beside the program and the checkpoint",
          problem, format_bytes(*address_space_cap()), format_bytes(room)),
      fmt::format("{}; it runs as it is under ulimit -v {}",
                  way_to_fit(compiled, draft_bytes > 0, device, sure_room, false),
                  addresses.cap_for(needed) >> 10));
}

PreparedModel::PreparedModel(const std::filesystem::path& folder, std::unique_ptr<device::Device> opened,
                             const LoadOptions& options, const compiler::Shard& shard, int sharers,
                             std::optional<std::int64_t> kv_share)
    : device(std::move(opened)),
      memory_bytes(static_cast<std::int64_t>(device->memory_bytes()) / sharers),
      compiled(compile_model(folder, *device, options, shard)),
      draft(compiled, *device, options, !kv_share),
      pages(choose_page_counts(*this, sharers, kv_share, options)) {}

std::int64_t PreparedModel::fixed_bytes() const { return fixed_bytes_of(compiled) + draft.fixed_bytes(); }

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
