// From a name to an encoder that is ready to run.
#include <algorithm>
#include <future>

#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "loading/encoder_state.hpp"
#include "loading/model_files.hpp"
#include "loading/plan_options.hpp"
#include "loading/prepared_model.hpp"

namespace pestle {
namespace {

struct CompiledEncoder {
  CompiledModel model;
  models::EncoderGraph graph;
};

CompiledEncoder compile_encoder(const std::filesystem::path& folder, const device::Device& device,
                                const LoadOptions& options) {
  if (!options.draft.empty()) reject_argument("a draft is of no use to a model that generates no text");
  models::EncoderGraph graph =
      models::build_encoder(folder, open_weights(folder, options), options.context, options.observer);
  // A text is never split, so a step may have to exceed its budget.
  compiler::Plan plan =
      compile_graph(graph.result, device,
                    {.max_tokens = std::max<std::int64_t>(options.batch_tokens, graph.text.context),
                     .max_outputs = options.batch_tokens,
                     .weight_bits = weight_bits(options),
                     .whole_sequences = true});
  ModelInfo info = describe_model(folder, graph.result, plan, device);
  info.vocabulary = static_cast<int>(graph.body.vocabulary);
  info.context = info.usable_context = static_cast<int>(graph.text.context);
  info.dimensions = static_cast<int>(graph.dimensions);
  CompiledModel model{.info = std::move(info), .plan = std::move(plan), .graph = graph.result};
  graph.result = graph.body.hidden = nullptr;
  return {std::move(model), std::move(graph)};
}

}  // namespace

ModelKind kind_of(std::string_view model, const Observer& observer) {
  return models::read_kind(find_supported_model(model, observer));
}

CompiledModel inspect_encoder(const std::filesystem::path& folder, const device::Device& device,
                              const LoadOptions& options) {
  return compile_encoder(folder, device, options).model;
}

Encoder Encoder::load(std::string_view model, const LoadOptions& options) {
  std::unique_ptr<device::Device> device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  models::require_encoder(folder, model);
  CompiledEncoder compiled = compile_encoder(folder, *device, options);
  const TokenizerFolders folders = find_tokenizer_folders(folder, options);
  // The tokenizer takes about as long to load as everything else together.
  // The observer is copied on this thread, since reporting progress may change it.
  auto loading = std::async(std::launch::async | std::launch::deferred, [&, observer = options.observer] {
    return std::make_shared<const Tokenizer::State>(
        Tokenizer::State{text::Tokenizer::load(folders.vocabulary, compiled.graph.text.lowercase),
                         text::ChatTemplate::load(folders.chat_template, options.chat_template), observer});
  });
  if (address_space_cap()) loading.wait();  // As for a decoder.
  require_room(compiled.model, 0, *device, static_cast<std::int64_t>(device->memory_bytes()), options);
  auto executor = std::make_unique<engine::Executor>(*device, compiled.model.plan, 0, options.observer);

  auto state = std::make_unique<State>(loading.get());
  state->info = std::move(compiled.model.info);
  state->graph = std::move(compiled.graph);
  state->step_tokens = options.batch_tokens;
  state->plan = std::move(compiled.model.plan);
  state->plan.weights.clear();
  state->plan.nodes.clear();
  state->plan.optimized = nullptr;
  state->lanes.resize(device->traits().is_host ? device->traits().threads : 1);
  state->device = std::move(device);
  state->executor = std::move(executor);
  return Encoder(std::move(state));
}

}  // namespace pestle
