#include "loading/loaded_encoder.hpp"

#include <algorithm>
#include <future>

#include "base/error.hpp"
#include "loading/plan_options.hpp"
#include "loading/prepared_model.hpp"

namespace pestle {
namespace {

models::Verdicts find_verdicts(const std::filesystem::path& folder) {
  const text::Tokenizer tokenizer = text::Tokenizer::load(folder);
  const std::optional<TokenId> yes = tokenizer.find_token("yes");
  const std::optional<TokenId> no = tokenizer.find_token("no");
  if (!yes || !no)
    fail("{}: a reranker needs the tokens \"yes\" and \"no\", which this tokenizer lacks", folder.string());
  return {*yes, no};
}

bool prompts_pairs(const LoadedEncoder& encoder) {
  using enum models::TextSettings::Prompting;
  const text::ChatTemplate& chat_template = encoder.tokenizer.chat_template;
  const auto prompting = encoder.graph.text.prompting;
  if (prompting == never || (prompting == if_there_is_a_template && !chat_template.exists())) return false;
  if (!chat_template.takes_pairs() && encoder.info.family != "qwen3") {
    fail(
        "{}: this reranker needs a chat template for the roles \"query\" and \"document\"; give one with "
        "--chat-template",
        encoder.info.folder.string());
  }
  return true;
}

}  // namespace

CompiledEncoder compile_encoder(const std::filesystem::path& folder, const device::Device& device,
                                const LoadOptions& options, const models::Verdicts& verdicts) {
  if (asks_for_draft(options)) reject_argument("a draft is of no use to a model that generates no text");
  const TensorMap tensors = open_weights(folder, options);
  models::EncoderGraph graph =
      models::build_encoder(folder, tensors, options.context, verdicts, options.observer);
  // A text is never split, so a step may have to exceed its budget.
  const std::int64_t max_tokens = std::max<std::int64_t>(options.batch_tokens, graph.text.context);
  compiler::Plan plan = compile_graph(
      graph.result, device,
      {.max_tokens = max_tokens,
       .max_outputs = graph.kind == ModelKind::token_classifier ? max_tokens : options.batch_tokens,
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

std::unique_ptr<LoadedEncoder> load_encoder(std::string_view model, const LoadOptions& options,
                                            bool to_rerank) {
  std::unique_ptr<device::Device> device = open_device(options);
  const std::filesystem::path folder = find_supported_model(model, options.observer);
  const bool is_bare = models::is_bare_qwen3(folder);
  if (!is_bare || !to_rerank) models::require_encoder(folder, model);
  const TokenizerFolders folders = find_tokenizer_folders(folder, options);
  CompiledEncoder compiled = compile_encoder(
      folder, *device, options, is_bare ? find_verdicts(folders.vocabulary) : models::Verdicts{});
  std::future<LoadedTokenizer> loading =
      start_loading_tokenizer(folders, options, compiled.graph.text.lowercase);
  require_room(compiled.model, 0, *device, static_cast<std::int64_t>(device->memory_bytes()), options);
  auto executor = std::make_unique<engine::Executor>(*device, compiled.model.plan, 0, options.observer);

  auto encoder = std::make_unique<LoadedEncoder>(loading.get());
  encoder->info = std::move(compiled.model.info);
  encoder->graph = std::move(compiled.graph);
  encoder->prompts_pairs = prompts_pairs(*encoder);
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
