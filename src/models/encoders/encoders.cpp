#include "models/encoders/encoders.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/gguf/model.hpp"
#include "ir/ops/pool.hpp"
#include "models/encoders/heads.hpp"
#include "models/encoders/sentence_modules.hpp"
#include "models/registry.hpp"

namespace pestle::models {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// The files that say what a model is. All but config.json may be absent.
struct Description {
  explicit Description(fs::path model_folder) : folder(std::move(model_folder)) {}

  fs::path folder;
  Config config = read_model_config(folder);
  /// A GGUF file has this in place of modules.
  std::optional<Config> pooling = gguf::is_model_file(folder) ? config.find<Config>("pooling") : std::nullopt;
  std::vector<ListedModule> modules = read_module_list(folder);
  Config model = modules.empty() ? Config::empty() : Config::read_if_present(folder / sentence_config_name);
  Config transformer = modules.empty() ? Config::empty() : read_transformer_settings(folder);

  std::string task() const { return transformer.get<std::string>("transformer_task", "feature-extraction"); }

  TaskHead head() const {
    using enum TaskHead::Labels;
    // Modules say what follows the body, whatever it was first trained for.
    const auto labels = modules.empty()                       ? labels_of_architecture(config)
                        : task() == "sequence-classification" ? texts
                                                              : nothing;
    return {labels, labels == nothing ? 0 : read_label_count(config)};
  }

  bool has_module(std::string_view type) const {
    return std::ranges::count(modules, type, &ListedModule::type) > 0;
  }

  bool is_bare_qwen3() const {
    return config.says("model_type", "qwen3") && modules.empty() && !pooling && head().classes == 0;
  }

  /// Whether it gives a language model's verdict on a pair.
  bool judges() const { return has_module("LogitScore") || is_bare_qwen3(); }

  /// In the Hub's cache, a model's name is two folders up.
  bool is_named_reranker() const {
    const fs::path path = fs::weakly_canonical(folder);
    const bool is_snapshot = path.parent_path().filename() == "snapshots";
    const std::string name = (is_snapshot ? path.parent_path().parent_path() : path).filename().string();
    return name.find("Qwen3-Reranker") != std::string::npos ||
           name.find("qwen3-reranker") != std::string::npos;
  }

  ModelKind kind() const {
    require_supported(config);
    const auto [labels, classes] = head();
    if (modules.empty() && classes == 0) refuse_task_head(config);
    if (pooling) return ModelKind::embedder;
    if (config.says("model_type", "whisper")) return ModelKind::transcriber;
    if (is_bare_qwen3() && is_named_reranker()) return ModelKind::reranker;
    if (!is_encoder_family(config) && classes == 0 && !has_module("Pooling") && !has_module("LogitScore"))
      return ModelKind::decoder;
    require_known_modules(modules, folder);
    const auto type = model.get<std::string>("model_type", "SentenceTransformer");
    if (type != "SentenceTransformer" && type != "CrossEncoder") {
      model.reject("model_type",
                   fmt::format("is \"{}\"; supported are SentenceTransformer and CrossEncoder", type));
    }
    if (labels == TaskHead::Labels::tokens) return ModelKind::token_classifier;
    if (classes > 1 && modules.size() <= 1) return ModelKind::classifier;
    return type == "CrossEncoder" || classes > 0 || judges() ? ModelKind::reranker : ModelKind::embedder;
  }
};

/// Settings of the first module that would change its input or its output.
void refuse_other_uses(const Description& model) {
  const std::string task = model.task();
  if (model.has_module("LogitScore")) {
    if (task != "text-generation" || is_encoder_family(model.config) || model.modules[1].type != "LogitScore")
      model.transformer.reject("transformer_task",
                               "must be text-generation, on a decoder, just before LogitScore");
  } else if (task != "feature-extraction" && task != "sequence-classification") {
    model.transformer.reject("transformer_task",
                             fmt::format("is \"{}\"; supported are feature-extraction and "
                                         "sequence-classification, and text-generation with LogitScore",
                                         task));
  }
  const Config modalities = model.transformer.get("modality_config", Config::empty());
  const bool embeds = task == "feature-extraction";
  if (embeds && modalities.has("message"))
    modalities.reject("message", "is not supported: texts get no chat template");
  const std::string usual = embeds ? "last_hidden_state" : "logits";
  for (const char* name : {"text", "message"}) {
    const Config input = modalities.get(name, Config::empty());
    if (input.get<std::string>("method", "forward") != "forward") input.reject("method", "must be forward");
    if (input.get("method_output_name", usual) != usual)
      input.reject("method_output_name", "must be " + usual);
    if (input.get<std::string>("format", "flat") != "flat") input.reject("format", "must be flat");
  }
}

Verdicts read_verdicts(const Description& model) {
  const Config config = Config::read(model.folder / model.modules[1].path / "config.json");
  const auto id = [&](std::string_view key) {
    return static_cast<TokenId>(std::clamp<std::int64_t>(config.get<std::int64_t>(key), -1, INT32_MAX));
  };
  return {id("true_token_id"),
          config.has("false_token_id") ? std::optional(id("false_token_id")) : std::nullopt};
}

EncoderBody build_body(const Description& model, const TensorMap& tensors, bool has_chosen_context,
                       const Verdicts& verdicts, const Observer& observer) {
  if (is_encoder_family(model.config))
    return build_encoder_body(model.config, tensors, model.head(), observer);
  DecoderUse use{.head = model.head(), .has_chosen_context = has_chosen_context};
  if (model.judges()) {
    use.verdicts = model.modules.empty() ? verdicts : read_verdicts(model);
    return body_of_decoder(model.config, tensors, use, observer);
  }
  // The output head is never run, so the checkpoint need not have one.
  const Config headless =
      Config::parse(R"({"tie_word_embeddings": true})", (model.folder / "config.json").string());
  return body_of_decoder(headless.with_defaults(model.config), tensors, use, observer);
}

/// sentence-transformers uses the chat template of a model that has one, unless its files say otherwise.
TextSettings::Prompting read_prompting(const Description& model) {
  using enum TextSettings::Prompting;
  if (const auto modalities = model.transformer.find<Config>("modality_config"))
    return modalities->has("message") ? always : never;
  if (model.judges()) return always;
  return model.config.says("model_type", "qwen3") && model.head().classes == 1 ? if_there_is_a_template
                                                                               : never;
}

/// transformers passes token types on only from those tokenizers that list them.
bool gives_token_types(const Description& model, const Config& tokenizer) {
  if (const auto names = tokenizer.find<Names>("model_input_names"))
    return std::ranges::find(*names, "token_type_ids") != names->end();
  const auto name = tokenizer.find<std::string>("tokenizer_class");
  if (!name) return model.config.get<std::string>("model_type") == "bert";
  return name->starts_with("Bert") || name->starts_with("Electra") || name->starts_with("Albert");
}

TextSettings read_text_settings(const Description& model, const EncoderBody& body,
                                std::optional<std::int64_t> context) {
  const Config tokenizer = Config::read_if_present(model.folder / "tokenizer_config.json");
  if (context > body.max_tokens) {
    fail("a context of {} tokens was asked for, but the model has only {} positions", *context,
         body.max_tokens);
  }
  std::int64_t usual = body.max_tokens;
  if (model.transformer.has("max_seq_length")) {
    usual = std::min(usual, model.transformer.size("max_seq_length"));
  } else if (tokenizer.get<double>("model_max_length", 1e30) < static_cast<double>(usual)) {
    usual = tokenizer.size("model_max_length");
  }
  TextSettings text{.context = context.value_or(usual),
                    .lowercase = model.transformer.get<bool>("do_lower_case", false),
                    .uses_token_types = body.token_types > 1 && gives_token_types(model, tokenizer)};
  text.prompts = Prompts(model.model);
  text.prompting = read_prompting(model);
  text.reads_last_token = !is_encoder_family(model.config) && (model.judges() || model.head().classes > 0);
  if (text.reads_last_token && !model.judges())
    text.padding_id = model.config.find<std::int64_t>("pad_token_id");
  return text;
}

/// Each release of sentence-transformers has saved it in another place.
Activation read_score_activation(const Description& model, std::int64_t labels) {
  const Activation usual = labels == 1 ? Activation::sigmoid : Activation::none;
  for (const Config& place : {model.model, model.config.get("sentence_transformers", Config::empty())}) {
    if (place.has("activation_fn")) return read_torch_activation(place, "activation_fn", usual);
  }
  return read_torch_activation(model.config, "sbert_ce_default_activation_function", usual);
}

Features follow_modules(const Description& model, const Value& first, const Observer& observer) {
  if (model.pooling) return pool_and_normalize(first, *model.pooling);
  const bool has_scores = model.head().classes > 0 || model.judges();
  Features features{first, has_scores ? "scores" : "token_embeddings"};
  if (model.modules.empty())
    return has_scores ? features : Features{pool(first, {ir::Pooling::mean}), "sentence_embedding"};
  // LogitScore is part of the body, which so computes only two logits.
  if (!model.judges()) features.name = model.transformer.get("module_output_name", features.name);
  return apply_modules(features, std::span(model.modules).subspan(model.judges() ? 2 : 1), model.folder,
                       observer);
}

}  // namespace

ModelKind read_kind(const fs::path& folder) { return Description(folder).kind(); }

void require_encoder(const fs::path& folder, std::string_view name) {
  const ModelKind kind = read_kind(folder);
  if (kind == ModelKind::transcriber)
    fail("{}: this model turns speech into text; use `pestle transcribe`, or load it as a Model", name);
  if (kind != ModelKind::decoder) return;
  fail(
      "{}: this model generates text, and has no modules.json that says how to embed with it; use `pestle "
      "run`, or load it as a Model",
      name);
}

bool is_bare_qwen3(const fs::path& folder) { return Description(folder).is_bare_qwen3(); }

EncoderGraph build_encoder(const fs::path& folder, const TensorMap& tensors,
                           std::optional<std::int64_t> context, const Verdicts& verdicts,
                           const Observer& observer) {
  const Description model(folder);
  EncoderGraph graph{.kind = model.is_bare_qwen3() ? ModelKind::reranker : model.kind()};
  refuse_other_uses(model);
  graph.body = build_body(model, tensors, context.has_value(), verdicts, observer);
  graph.text = read_text_settings(model, graph.body, context);

  const Features last = follow_modules(model, graph.body.hidden, observer);
  const bool embeds = graph.kind == ModelKind::embedder;
  const std::string_view wanted = embeds ? "sentence_embedding" : "scores";
  if (last.name != wanted || last.value->shape.rows != ir::output_rows) {
    fail("{}: the modules must end with {}, one row for each text, but they end with {}",
         (folder / module_list_name).string(), wanted, last.name);
  }
  const std::int64_t columns = last.value->shape.columns;
  graph.text.pools_prefix = last.pools_prefix;
  graph.result = last.value;
  if (!embeds) graph.score_activation = read_score_activation(model, columns);
  if (model.head().classes > 0 && model.modules.size() <= 1)
    graph.classes = read_labels(model.config, graph.kind == ModelKind::token_classifier);
  graph.dimensions = embeds ? std::min(columns, model.model.size("truncate_dim", columns)) : columns;
  graph.normalized = last.normalized;
  return graph;
}

}  // namespace pestle::models
