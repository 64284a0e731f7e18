#include "api/tools/analysis.hpp"

#include <algorithm>
#include <numeric>

#include "api/tools/profiling.hpp"
#include "base/error.hpp"
#include "loading/loaded_encoder.hpp"

namespace pestle {
namespace {

constexpr std::int64_t text_tokens = 32;
/// A step of one token is short, and so is easily disturbed.
constexpr int decode_repeats = 8;

std::int64_t choose_tokens(const CompiledModel& model, const LoadOptions& options,
                           std::optional<int> wanted) {
  // A decoder needs room for one more.
  const int room = model.plan.options.whole_sequences ? options.batch_tokens : model.info.context - 1;
  const int tokens = wanted.value_or(std::max(1, std::min(options.batch_tokens, room)));
  if (tokens < 1 || tokens > options.batch_tokens)
    reject_argument("one step holds from 1 to {} tokens, not {}; --batch-tokens sets that",
                    options.batch_tokens, tokens);
  if (tokens > room) {
    throw Error(
        fmt::format("the profile needs {} tokens, but the context holds {}", tokens + 1, model.info.context),
        Error::Kind::context_overflow);
  }
  return tokens;
}

/// 0 unless it is an encoder-decoder.
std::int64_t sample_source_tokens(const CompiledModel& model) {
  const compiler::PlanOptions& options = model.plan.options;
  return model.reads == SourceKind::sound ? options.source_context
                                          : std::min(options.source_context, options.max_tokens);
}

}  // namespace

CompiledModel compile_any_model(std::string_view model, const device::Device& device,
                                const LoadOptions& options, const compiler::Shard& shard) {
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  return !is_encoder(models::read_kind(folder)) ? compile_model(folder, device, options, shard)
                                                : compile_encoder(folder, device, options).model;
}

std::int64_t sample_pages(const compiler::Plan& plan, std::int64_t tokens) {
  return plan.options.whole_sequences
             ? 0
             : engine::pages_for(tokens) + engine::Capacity::of(plan, 0).state_pages();
}

void append_sample_sequence(const CompiledModel& model, Range positions, engine::Batch& batch) {
  std::vector<TokenId> ids(positions.end);
  for (std::int64_t i = 0; i < positions.end; ++i)
    ids[i] = static_cast<TokenId>((i + std::ssize(batch.token_ids)) * 7919 % model.info.vocabulary);
  const bool pools = model.plan.options.whole_sequences;
  const std::int64_t source = sample_source_tokens(model);
  for (std::int64_t page = 0; page < engine::pages_for(source); ++page)
    batch.page_table.push_back(static_cast<engine::FrameId>(engine::pages_for(positions.end) + page));
  batch.append(ids, positions.begin, positions.end - 1);
  batch.segments.back().source_tokens = static_cast<std::int32_t>(source);
  if (pools) batch.output_indices.back() = batch.segments.back().first_token;
  batch.token_types.resize(batch.token_ids.size());
  batch.long_flags.resize(batch.token_ids.size());
  batch.position_ids = batch.positions;
  if (pools) return;
  const std::int64_t groups = model.plan.page_shape.groups();
  std::vector<engine::FrameId> state(model.plan.page_shape.state_groups);
  std::iota(state.begin(), state.end(), 0);
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t page = 0; page < engine::pages_for(positions.end); ++page)
      batch.page_table.push_back(static_cast<engine::FrameId>(std::ssize(state) + page * groups + group));
  }
  device::Segment& segment = batch.segments.back();
  std::vector<std::int32_t> stores(segment.tokens, -1);
  stores.back() = batch.list(state);
  segment.stores = batch.list(stores);
  if (positions.begin > 0) segment.state = stores.back();
}

tune::Profile profile_model(std::string_view model, const LoadOptions& options,
                            const ProfileOptions& profiling) {
  const auto device = open_device(options);
  const CompiledModel compiled = compile_any_model(model, *device, options);
  const std::int64_t tokens = choose_tokens(compiled, options, profiling.tokens);
  const compiler::Plan& plan = compiled.plan;
  const bool is_encoder = plan.options.whole_sequences;
  const std::int64_t pages = sample_pages(plan, tokens + 1);
  engine::Executor executor(*device, plan, pages, options.observer);
  tune::Profile profile = start_profile(model, plan, *device);
  engine::Batch batch({});
  const auto measure = [&](const char* name, std::int64_t repetitions, engine::Executor& runner,
                           const compiler::Plan& its_plan) {
    // As greedy decoding does, it asks only for the best result.
    const device::StepSize size{std::ssize(batch.token_ids), std::ssize(batch.output_indices),
                                std::ssize(batch.segments), is_encoder ? 0 : 1};
    const PhaseSetup setup{name,
                           {size, batch.segments},
                           repetitions,
                           its_plan.weight_bytes + its_plan.arena_bytes + pages * plan.page_bytes};
    profile.phases.push_back(measure_phase(setup, its_plan, *device, options, [&](std::span<double> ends) {
      runner.time_kernels(ends);
      runner.run(batch, size.best);
    }));
  };
  const std::int64_t length =
      is_encoder ? std::min<std::int64_t>(text_tokens, compiled.info.context) : tokens;
  for (std::int64_t left = tokens; left > 0; left -= length)
    append_sample_sequence(compiled, {0, std::min(left, length)}, batch);
  measure(is_encoder ? "texts" : "prompt", profiling.repetitions, executor, plan);
  if (is_encoder) return profile;
  batch.clear();
  append_sample_sequence(compiled, {tokens, tokens + 1}, batch);
  measure("decode", std::int64_t{decode_repeats} * profiling.repetitions, executor, plan);
  if (!compiled.encoder) return profile;
  engine::Executor encoder(executor, *compiled.encoder, options.observer);
  const std::vector<TokenId> source(sample_source_tokens(compiled));
  batch.clear();
  batch.append(source, 0, std::ssize(source));
  batch.page_table.resize(engine::pages_for(std::ssize(source)));
  std::iota(batch.page_table.begin(), batch.page_table.end(), 0);
  measure("encoder", profiling.repetitions, encoder, *compiled.encoder);
  return profile;
}

}  // namespace pestle
