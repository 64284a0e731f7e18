// From a name to a running engine: config -> graph -> plan -> executor.
#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "api/model_state.hpp"
#include "base/error.hpp"
#include "compiler/compile.hpp"
#include "cpu/cpu_device.hpp"
#include "device/weight_cache.hpp"
#include "formats/model_folder.hpp"
#include "models/registry.hpp"
#include "text/special_tokens.hpp"

namespace pestle {
namespace {

constexpr int max_batch_tokens = 65536;
/// Bounds a step's logits, so that scoring a long text goes in chunks.
constexpr std::int64_t max_logits_bytes = 32 << 20;
/// The address space for keys and values is enough for this many full contexts, memory permitting.
constexpr std::int64_t max_full_contexts = 256;

int weight_bits(const LoadOptions& options) {
  if (options.quant == "none") return 0;
  if (options.quant == "q8") return 8;
  if (options.quant == "q4") return 4;
  reject_argument("quantization \"{}\" is not supported; choose none, q8 or q4", options.quant);
}

device::CacheType cache_type(const LoadOptions& options) {
  if (options.kv == "auto") return options.quant == "none" ? device::CacheType::f32 : device::CacheType::f16;
  if (options.kv == "f32") return device::CacheType::f32;
  if (options.kv == "f16") return device::CacheType::f16;
  if (options.kv == "q8") return device::CacheType::q8;
  reject_argument("the KV type \"{}\" is not supported; choose auto, f32, f16 or q8", options.kv);
}

void validate(const LoadOptions& options) {
  weight_bits(options);
  cache_type(options);
  if (options.context.value_or(1) < 1)
    reject_argument("the context must be 1 token or more, not {}", *options.context);
  if (options.batch_tokens < 1 || options.batch_tokens > max_batch_tokens) {
    reject_argument("batch tokens must be from 1 to {}, not {}", max_batch_tokens, options.batch_tokens);
  }
}

std::unique_ptr<cpu::CpuDevice> open_device(const LoadOptions& options) {
  validate(options);
  if (options.device != "auto" && options.device != "cpu") {
    reject_argument("the device \"{}\" is not supported; choose auto or cpu", options.device);
  }
  return std::make_unique<cpu::CpuDevice>(
      cpu::CpuOptions{choose_isa(options.isa), options.threads, device::weight_cache_directory()});
}

std::filesystem::path find_folder(std::string_view model, const LoadOptions& options) {
  return find_model_folder(model, {.check_config = models::require_supported}, options.observer);
}

/// Counts the checkpoint's tensors that the graph uses, and its layers.
void describe_graph(const ir::Value& logits, ModelInfo& info) {
  std::map<DType, std::int64_t> parameters;
  std::set<const std::byte*> counted;
  for (const ir::Value& node : topological_order(logits)) {
    if (node->op == ir::Op::attention) ++info.layers;
    const auto* constant = std::get_if<ir::Constant>(&node->attributes);
    if (constant == nullptr || !constant->file || !counted.insert(constant->view.data).second) continue;
    parameters[node->type] += constant->view.rows * constant->view.columns;
    info.parameters += constant->view.rows * constant->view.columns;
  }
  info.weight_type = name_of(
      std::ranges::max_element(parameters, {}, [](const auto& entry) { return entry.second; })->first);
  info.vocabulary = static_cast<int>(logits->shape.columns);
}

std::int64_t choose_page_count(const compiler::Plan& plan, std::int64_t context,
                               const device::Device& device) {
  const auto memory = static_cast<std::int64_t>(device.memory_bytes());
  // Mapped weights can be paged out, so even a model larger than memory gets some room.
  const std::int64_t room = std::max(memory / 10 * 9 - plan.weight_bytes - plan.arena_bytes, memory / 16);
  return std::clamp<std::int64_t>(room / plan.page_bytes, 1,
                                  max_full_contexts * ceil_div(context, device::page_tokens));
}

struct CompiledModel {
  ModelInfo info;
  compiler::Plan plan;
  std::int64_t pages;
};

CompiledModel compile_model(const std::filesystem::path& folder, const cpu::CpuDevice& device,
                            const LoadOptions& options) {
  const Config config = Config::read(folder / "config.json");
  models::require_supported(config);
  const models::Decoder decoder = models::build_decoder(config, open_checkpoint(folder), options.observer);
  if (options.context > decoder.max_context) {
    fail("a context of {} tokens was asked for, but the model has only {} positions", *options.context,
         decoder.max_context);
  }
  ModelInfo info{.folder = folder, .family = config.get<std::string>("model_type")};
  describe_graph(decoder.logits, info);
  const std::int64_t outputs =
      std::clamp<std::int64_t>(max_logits_bytes / sizeof(float) / info.vocabulary, 1, options.batch_tokens);
  compiler::Plan plan = compiler::compile(
      decoder.logits, device, {options.batch_tokens, outputs, cache_type(options), weight_bits(options)});
  info.context = options.context.value_or(decoder.context);
  const std::int64_t pages = choose_page_count(plan, info.context, device);
  info.usable_context = static_cast<int>(std::min<std::int64_t>(info.context, pages * device::page_tokens));
  info.weight_bytes = plan.weight_bytes + plan.constants.size() * sizeof(float);
  info.kv_bytes_per_token = plan.page_bytes / device::page_tokens;
  info.arena_bytes = plan.arena_bytes;
  info.isa = name_of(device.isa());
  info.threads = device.threads();
  return {std::move(info), std::move(plan), pages};
}

std::uint64_t streamed_bytes(const compiler::Plan& plan, const device::Device& device) {
  std::uint64_t bytes = plan.constants.size() * sizeof(float);
  for (const device::Kernel& kernel : plan.kernels) {
    if (const auto* linear = std::get_if<device::Linear>(&kernel.operation))
      bytes += device.packed_bytes(linear->screen.value_or(linear->weight).format);
  }
  return bytes;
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
  const std::filesystem::path folder = find_folder(model, options);
  ModelInfo info = compile_model(folder, *device, options).info;
  load_tokenizer_state(folder, {options.chat_template, options.observer});
  return info;
}

double measure_read_bandwidth(std::uint64_t bytes, const LoadOptions& options) {
  const auto device = open_device(options);
  if (bytes == 0 || bytes > device->memory_bytes())
    reject_argument("a working set of {} bytes cannot be measured", bytes);
  return device->measure_read_bandwidth(static_cast<std::int64_t>(bytes));
}

Model Model::load(std::string_view model, const LoadOptions& options) {
  std::unique_ptr<cpu::CpuDevice> device = open_device(options);
  const std::filesystem::path folder = find_folder(model, options);
  // The tokenizer takes about as long to load as everything else together.
  auto loading = std::async(std::launch::async | std::launch::deferred, [&] {
    return load_tokenizer_state(folder, {options.chat_template, options.observer});
  });
  const auto [info, plan, pages] = compile_model(folder, *device, options);
  GenerationConfig generation = read_generation_config(folder, options.observer);
  const text::SpecialTokens named = text::read_special_tokens(folder);
  const std::shared_ptr<const Tokenizer::State> tokenizer = loading.get();
  add_tokenizer_ids(generation, tokenizer->tokenizer, named);

  auto state = std::make_unique<State>(Tokenizer(tokenizer), tokenizer->tokenizer);
  state->info = info;
  state->observer = options.observer;
  state->streamed_bytes = streamed_bytes(plan, *device);
  state->generation = std::move(generation);
  state->engine = std::make_unique<engine::Engine>(*device, plan, info.context, pages, options.observer);
  state->device = std::move(device);
  return Model(std::move(state));
}

}  // namespace pestle
