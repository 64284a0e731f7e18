// From a name to a running engine.
#include <algorithm>
#include <future>
#include <utility>

#include "api/draft.hpp"
#include "api/encoder_state.hpp"
#include "api/model_state.hpp"
#include "base/error.hpp"
#include "base/topology.hpp"
#include "text/special_tokens.hpp"

namespace pestle {
namespace {

/// Unless told otherwise, keys and values get address space for this many full contexts, memory permitting.
constexpr std::int64_t max_full_contexts = 256;
/// And a service keeps the pages of finished replies up to the larger of these two.
constexpr std::int64_t cached_contexts = 4;
constexpr std::int64_t cached_bytes = 256 << 20;
/// A step with this many prompt tokens a thread is bound by arithmetic, so more would only delay replies.
constexpr std::int64_t mixed_tokens_per_thread = 32;
constexpr std::int64_t gpu_mixed_tokens = 512;
/// A GPU's pages are all taken at once, so by default they leave room for other models.
constexpr std::int64_t gpu_full_contexts = 32;
/// Of a GPU's memory, for the kernels' scratch and the driver's graphs.
constexpr std::int64_t gpu_spare_share = 16;

std::int64_t mixed_tokens(const device::Device& device) {
  const device::Traits traits = device.traits();
  return traits.is_host ? mixed_tokens_per_thread * std::max(2, traits.threads) : gpu_mixed_tokens;
}

struct PageCounts {
  std::int64_t all;
  std::int64_t cached;
};

PageCounts choose_page_counts(const CompiledModel& model, const DraftChoice& draft,
                              const device::Device& device, const LoadOptions& options) {
  const std::int64_t page_bytes = model.plan.page_bytes + draft.page_bytes();
  if (options.kv_memory) {
    if (std::cmp_less(*options.kv_memory, page_bytes)) {
      fail("--kv-memory is {} bytes, but one page of {} tokens takes {}", *options.kv_memory,
           device::page_tokens, page_bytes);
    }
    const auto pages = static_cast<std::int64_t>(*options.kv_memory / page_bytes);
    if (*options.kv_memory <= device.memory_bytes()) return {pages, pages};
    options.observer.warn(fmt::format("--kv-memory is not used: it is more than all {} bytes of memory",
                                      device.memory_bytes()));
  }
  const std::int64_t fixed_bytes = model.plan.weight_bytes + model.plan.arena_bytes + draft.fixed_bytes();
  const std::int64_t context_pages = engine::pages_for(model.info.context);
  if (!device.traits().is_host) {
    const auto free = static_cast<std::int64_t>(device.memory_bytes());
    const std::int64_t fitting = (free - free / gpu_spare_share - fixed_bytes) / page_bytes;
    const std::int64_t wanted = std::clamp(fitting / 2, context_pages, gpu_full_contexts * context_pages);
    const std::int64_t pages = std::max<std::int64_t>(std::min(wanted, fitting), 1);
    return {pages, pages};
  }
  const auto memory = static_cast<std::int64_t>(std::min(device.memory_bytes(), free_memory_bytes()));
  // Mapped weights can be paged out, so even a model larger than memory gets some room.
  const std::int64_t room = std::max(memory / 10 * 9 - fixed_bytes, memory / 16);
  const auto pages = std::clamp<std::int64_t>(room / page_bytes, 1, max_full_contexts * context_pages);
  return {pages, std::min(pages / 2, std::max(cached_contexts * context_pages, cached_bytes / page_bytes))};
}

ModelInfo describe(const CompiledModel& model, std::int64_t pages) {
  ModelInfo info = model.info;
  info.usable_context = static_cast<int>(std::min<std::int64_t>(
      info.context, engine::Capacity::of(model.plan, pages).longest_sequence() * device::page_tokens));
  return info;
}

/// The tokenizer's own first and last tokens count as well as the configs'.
void add_tokenizer_ids(GenerationConfig& generation, const text::Tokenizer& tokenizer,
                       const text::SpecialTokens& named) {
  const auto id_of = [&](std::string_view name) {
    const auto found = named.find(name);
    return found == named.end() ? std::nullopt : tokenizer.find_token(found->second);
  };
  if (const std::optional<TokenId> end = id_of("eos_token")) generation.end_ids.push_back(*end);
  if (!generation.bos_id) generation.bos_id = id_of("bos_token");
}

}  // namespace

ModelInfo inspect(std::string_view model, const LoadOptions& options) {
  const auto device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  if (models::read_kind(folder) != ModelKind::decoder) return inspect_encoder(folder, *device, options).info;
  const CompiledModel compiled = compile_model(folder, *device, options);
  const DraftChoice draft(compiled, *device, options);
  draft.check_tokens(load_tokenizer_state(folder, {options.chat_template, options.observer})->tokenizer);
  return describe(compiled, choose_page_counts(compiled, draft, *device, options).all);
}

Model Model::load(std::string_view model, const LoadOptions& options) {
  std::unique_ptr<device::Device> device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  // The tokenizer takes about as long to load as everything else together.
  // The observer is copied on this thread, since reporting progress may change it.
  auto loading = std::async(std::launch::async | std::launch::deferred, [&, observer = options.observer] {
    return load_tokenizer_state(folder, {options.chat_template, observer});
  });
  const CompiledModel compiled = compile_model(folder, *device, options);
  const DraftChoice draft(compiled, *device, options);
  const PageCounts pages = choose_page_counts(compiled, draft, *device, options);
  GenerationConfig generation = read_generation_config(folder, options.observer);
  const text::SpecialTokens named = text::read_special_tokens(folder);
  const std::shared_ptr<const Tokenizer::State> tokenizer = loading.get();
  add_tokenizer_ids(generation, tokenizer->tokenizer, named);
  draft.check_tokens(tokenizer->tokenizer);

  auto state = std::make_unique<State>(Tokenizer(tokenizer), tokenizer->tokenizer);
  state->info = describe(compiled, pages.all);
  state->prefix_cache_pages = pages.cached;
  state->observer = options.observer;
  state->streamed_bytes = compiled.streamed_bytes;
  state->generation = std::move(generation);
  state->engine = std::make_unique<engine::Engine>(*device, compiled.plan, compiled.info.context, pages.all,
                                                   options.observer, mixed_tokens(*device));
  draft.attach_to(*state->engine, *device, options.observer);
  state->device = std::move(device);
  return Model(std::move(state));
}

}  // namespace pestle
