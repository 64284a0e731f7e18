#include "loading/loaded_encoder.hpp"

#include <algorithm>
#include <future>

#include "base/error.hpp"
#include "loading/plan_options.hpp"
#include "loading/prepared_model.hpp"

namespace pestle {

CompiledEncoder compile_encoder(const std::filesystem::path& folder, const device::Device& device,
                                const LoadOptions& options) {
  if (asks_for_draft(options)) reject_argument("a draft is of no use to a model that generates no text");
  const TensorMap tensors = open_weights(folder, options);
  models::EncoderGraph graph = models::build_encoder(folder, tensors, options.context, options.observer);
  // A text is never split, so a step may have to exceed its budget.
  compiler::Plan plan = compile_graph(
      graph.result, device,
      {.max_tokens = std::max<std::int64_t>(options.batch_tokens, graph.text.context),
       .max_outputs = options.batch_tokens,
       .weight_bits = weight_bits(has_foreign_codes(tensors) ? for_fixed_codes(options, folder) : options),
       .whole_sequences = true});
  ModelInfo info = describe_model(folder, graph.result, plan, device);
  info.vocabulary = static_cast<int>(graph.body.vocabulary);
  info.context = info.usable_context = static_cast<int>(graph.text.context);
  info.dimensions = static_cast<int>(graph.dimensions);
  CompiledModel model{.info = std::move(info), .plan = std::move(plan), .graph = graph.result};
  graph.result = graph.body.hidden = nullptr;
  return {std::move(model), std::move(graph)};
}

std::unique_ptr<LoadedEncoder> load_encoder(std::string_view model, const LoadOptions& options) {
  std::unique_ptr<device::Device> device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  models::require_encoder(folder, model);
  CompiledEncoder compiled = compile_encoder(folder, *device, options);
  std::future<LoadedTokenizer> loading = start_loading_tokenizer(find_tokenizer_folders(folder, options),
                                                                 options, compiled.graph.text.lowercase);
  require_room(compiled.model, 0, *device, static_cast<std::int64_t>(device->memory_bytes()), options);
  auto executor = std::make_unique<engine::Executor>(*device, compiled.model.plan, 0, options.observer);

  auto encoder = std::make_unique<LoadedEncoder>(loading.get());
  encoder->info = std::move(compiled.model.info);
  encoder->graph = std::move(compiled.graph);
  encoder->step_tokens = options.batch_tokens;
  encoder->plan = std::move(compiled.model.plan);
  encoder->plan.weights.clear();
  encoder->plan.nodes.clear();
  encoder->plan.optimized = nullptr;
  encoder->lanes.resize(device->traits().is_host ? device->traits().threads : 1);
  encoder->device = std::move(device);
  encoder->executor = std::move(executor);
  return encoder;
}

}  // namespace pestle
