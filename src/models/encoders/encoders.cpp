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

  bool has_classifier() const {
    if (!modules.empty())
      return transformer.get<std::string>("transformer_task", "") == "sequence-classification";
    return std::ranges::any_of(config.get<Names>("architectures", {}), [](const std::string& name) {
      return name.ends_with("ForSequenceClassification");
    });
  }

  ModelKind kind() const {
    require_supported(config);
    // Modules say what follows the body, whatever it was first trained for.
    if (modules.empty()) refuse_task_head(config);
    if (pooling) return ModelKind::embedder;
    const auto is_pooling = [](const ListedModule& module) { return module.type == "Pooling"; };
    if (config.says("model_type", "whisper")) return ModelKind::transcriber;
    if (!is_encoder_family(config) && std::ranges::none_of(modules, is_pooling)) return ModelKind::decoder;
    require_known_modules(modules, folder);
    const auto type = model.get<std::string>("model_type", "SentenceTransformer");
    if (type != "SentenceTransformer" && type != "CrossEncoder") {
      model.reject("model_type",
                   fmt::format("is \"{}\"; supported are SentenceTransformer and CrossEncoder", type));
    }
    return type == "CrossEncoder" || has_classifier() ? ModelKind::reranker : ModelKind::embedder;
  }
};

/// Settings of the first module that would change its input or its output.
void refuse_other_uses(const Config& transformer) {
  const auto task = transformer.get<std::string>("transformer_task", "feature-extraction");
  if (task != "feature-extraction" && task != "sequence-classification") {
    transformer.reject(
        "transformer_task",
        fmt::format("is \"{}\"; supported are feature-extraction and sequence-classification", task));
  }
  const Config modalities = transformer.get("modality_config", Config::empty());
  if (modalities.has("message")) modalities.reject("message", "is not supported: texts get no chat template");
  const Config text = modalities.get("text", Config::empty());
  if (text.get<std::string>("method", "forward") != "forward") text.reject("method", "must be forward");
  const std::string usual = task == "feature-extraction" ? "last_hidden_state" : "logits";
  if (text.get("method_output_name", usual) != usual) text.reject("method_output_name", "must be " + usual);
}

std::int64_t read_label_count(const Config& config) {
  const std::int64_t named = config.get("id2label", Config::empty()).field_count();
  return config.size("num_labels", named > 0 ? named : 2);
}

EncoderBody decoder_body(const Description& model, const TensorMap& tensors,
                         std::optional<std::int64_t> context, const Observer& observer) {
  // The head is never run, so the checkpoint need not have one.
  const Config headless =
      Config::parse(R"({"tie_word_embeddings": true})", (model.folder / "config.json").string());
  const Decoder decoder = build_decoder(headless.with_defaults(model.config), tensors, observer);
  if (decoder.encoder) model.config.reject("model_type", "is an encoder-decoder's, which cannot embed texts");
  const std::int64_t positions = context ? decoder.max_context : decoder.context;
  return {decoder.hidden, decoder.logits->shape.columns,
          decoder.short_context > 0 ? std::min(positions, decoder.short_context) : positions};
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
  const Features features{
      first, model.transformer.get<std::string>("module_output_name",
                                                model.has_classifier() ? "scores" : "token_embeddings")};
  if (!model.modules.empty())
    return apply_modules(features, std::span(model.modules).subspan(1), model.folder, observer);
  return model.has_classifier() ? features : Features{pool(first, {ir::Pooling::mean}), "sentence_embedding"};
}

}  // namespace

ModelKind read_kind(const fs::path& folder) { return Description(folder).kind(); }

void require_encoder(const fs::path& folder, std::string_view name) {
  const Description model(folder);
  if (model.kind() == ModelKind::transcriber)
    fail("{}: this model turns speech into text; use `pestle transcribe`, or load it as a Model", name);
  if (model.kind() != ModelKind::decoder) return;
  if (model.has_classifier()) {
    fail("{}: a classifier on a {} decoder is not supported; cross-encoders must be BERT, RoBERTa or XLM-R",
         name, model.config.get<std::string>("model_type"));
  }
  fail(
      "{}: this model generates text, and has no modules.json that says how to embed with it; use `pestle "
      "run`, or load it as a Model",
      name);
}

EncoderGraph build_encoder(const fs::path& folder, const TensorMap& tensors,
                           std::optional<std::int64_t> context, const Observer& observer) {
  const Description model(folder);
  EncoderGraph graph{.kind = model.kind()};
  refuse_other_uses(model.transformer);
  const auto labels = model.has_classifier() ? std::optional(read_label_count(model.config)) : std::nullopt;
  graph.body = is_encoder_family(model.config) ? build_encoder_body(model.config, tensors, labels, observer)
                                               : decoder_body(model, tensors, context, observer);
  graph.text = read_text_settings(model, graph.body, context);

  const Features last = follow_modules(model, graph.body.hidden, observer);
  const bool reranks = graph.kind == ModelKind::reranker;
  const std::string_view wanted = reranks ? "scores" : "sentence_embedding";
  if (last.name != wanted || last.value->shape.rows != ir::output_rows) {
    fail("{}: the modules must end with {}, one row for each text, but they end with {}",
         (folder / module_list_name).string(), wanted, last.name);
  }
  const std::int64_t columns = last.value->shape.columns;
  graph.text.pools_prefix = last.pools_prefix;
  graph.result = reranks ? activate(read_score_activation(model, columns), last.value) : last.value;
  graph.dimensions = std::min(columns, model.model.size("truncate_dim", columns));
  graph.normalized = last.normalized;
  return graph;
}

}  // namespace pestle::models
