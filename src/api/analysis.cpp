#include "api/analysis.hpp"

#include <algorithm>

#include "api/encoder_state.hpp"
#include "base/error.hpp"
#include "ir/print.hpp"
#include "pestle/machine.hpp"
#include "tune/names.hpp"

namespace pestle {
namespace {

constexpr std::int64_t text_tokens = 32;
/// A step of one token is short, and so is easily disturbed.
constexpr int decode_repeats = 8;
/// Beyond the last cache, the rate no longer depends on the size.
constexpr double max_probed_bytes = 512 << 20;

CompiledModel compile_in(const std::filesystem::path& folder, const cpu::CpuDevice& device,
                         const LoadOptions& options) {
  return models::read_kind(folder) == ModelKind::decoder ? compile_model(folder, device, options)
                                                         : inspect_encoder(folder, device, options);
}

class Profiler {
 public:
  Profiler(const CompiledModel& model, device::Device& device, std::int64_t pages, const LoadOptions& options)
      : model_(model),
        device_(device),
        options_(options),
        executor_(device, model.plan, pages, options.observer) {}

  /// Adds the positions of a sequence from `depth` on, with its last as the output.
  void append(engine::Batch& batch, std::int64_t depth, std::int64_t length) const {
    std::vector<TokenId> ids(length);
    for (std::int64_t i = 0; i < length; ++i)
      ids[i] = static_cast<TokenId>((i + std::ssize(batch.token_ids)) * 7919 % model_.info.vocabulary);
    const bool pools = model_.plan.options.whole_sequences;
    batch.append(ids, depth, length - 1);
    if (pools) batch.output_indices.back() = batch.segments.back().first_token;
    batch.token_types.resize(batch.token_ids.size());
    batch.position_ids = batch.positions;
    const std::int64_t groups = pools ? 0 : model_.plan.page_shape.groups();
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t page = 0; page < engine::pages_for(length); ++page)
        batch.page_table.push_back(static_cast<engine::FrameId>(page * groups + group));
    }
  }

  /// As greedy decoding does, it asks only for the best result.
  tune::Phase measure(std::string name, const engine::Batch& batch, std::int64_t repetitions) {
    const compiler::Plan& plan = model_.plan;
    const tune::Step step{{std::ssize(batch.token_ids), std::ssize(batch.output_indices),
                           std::ssize(batch.segments), plan.options.whole_sequences ? 0 : 1},
                          batch.segments};
    const std::vector<double> seconds = median_seconds(batch, step.size.best, repetitions);
    tune::Phase phase{std::move(name), step.size.tokens, batch.segments[0].first_position};
    double bytes = 0;
    for (std::size_t index = 0; index < plan.kernels.size(); ++index) {
      const ir::Value& node = plan.nodes[index];
      const ir::Shape shape{{.count = step.size.count(node->shape.rows)}, node->shape.columns};
      phase.kernels.push_back({tune::name_of(node), describe(shape),
                               work_of(plan.kernels[index], step, device_), seconds[index]});
      bytes += phase.kernels.back().work.bytes;
    }
    const auto all = static_cast<double>(plan.weight_bytes + plan.arena_bytes +
                                         executor_.capacity().pages * plan.page_bytes);
    const Limits limits =
        measure_limits(static_cast<std::uint64_t>(std::min({bytes, all, max_probed_bytes})), options_);
    phase.roofline.rates = {limits.read_bytes, limits.float_operations, limits.byte_operations};
    return phase;
  }

 private:
  std::vector<double> median_seconds(const engine::Batch& batch, std::int64_t best,
                                     std::int64_t repetitions) {
    std::vector<double> ends(model_.plan.kernels.size());
    std::vector<std::vector<double>> samples(ends.size());
    executor_.run(batch, best);  // Touches the memory.
    for (std::int64_t repetition = 0; repetition < repetitions; ++repetition) {
      options_.observer.throw_if_cancelled();
      executor_.time_kernels(ends);
      executor_.run(batch, best);
      executor_.time_kernels({});
      for (std::size_t i = 0; i < ends.size(); ++i)
        samples[i].push_back(ends[i] - (i == 0 ? 0 : ends[i - 1]));
    }
    std::vector<double> medians;
    for (std::vector<double>& each : samples) {
      std::ranges::sort(each);
      medians.push_back(each[each.size() / 2]);
    }
    return medians;
  }

  const CompiledModel& model_;
  const device::Device& device_;
  const LoadOptions& options_;
  engine::Executor executor_;
};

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

}  // namespace

CompiledModel compile_any_model(std::string_view model, const LoadOptions& options) {
  const auto device = open_device(options);
  return compile_in(find_supported_model(model, options.observer), *device, options);
}

tune::Profile profile_model(std::string_view model, const LoadOptions& options,
                            const ProfileOptions& profiling) {
  const auto device = open_device(options);
  const CompiledModel compiled = compile_in(find_supported_model(model, options.observer), *device, options);
  const std::int64_t tokens = choose_tokens(compiled, options, profiling.tokens);
  const compiler::Plan& plan = compiled.plan;
  tune::Profile profile{std::string(model), compiled.info.isa,     compiled.info.threads, {},
                        plan.lifetimes,     {{}, plan.arena_bytes}};
  for (const device::Kernel& kernel : plan.kernels) profile.arena.offsets.push_back(kernel.out.offset);

  const bool is_encoder = plan.options.whole_sequences;
  Profiler profiler(compiled, *device, is_encoder ? 0 : engine::pages_for(tokens + 1), options);
  engine::Batch batch({});
  const std::int64_t length =
      is_encoder ? std::min<std::int64_t>(text_tokens, compiled.info.context) : tokens;
  for (std::int64_t left = tokens; left > 0; left -= length)
    profiler.append(batch, 0, std::min(left, length));
  profile.phases.push_back(profiler.measure(is_encoder ? "texts" : "prompt", batch, profiling.repetitions));
  if (is_encoder) return profile;
  batch.clear();
  profiler.append(batch, tokens, tokens + 1);
  profile.phases.push_back(
      profiler.measure("decode", batch, std::int64_t{decode_repeats} * profiling.repetitions));
  return profile;
}

}  // namespace pestle
