#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "api/states.hpp"
#include "engine/disk/sha256.hpp"
#include "server/protocols/ollama/routes.hpp"
#include "server/protocols/ollama/times.hpp"
#include "text/infill.hpp"

namespace pestle::server::ollama {
namespace {

/// Clients turn features on by it, so it is that of the Ollama whose routes these follow.
constexpr std::string_view protocol_version = "0.12.6";
constexpr std::time_t never = 253402300799;  // The end of the year 9999.

std::string parameter_size(std::int64_t parameters) {
  const auto count = static_cast<double>(parameters);
  if (parameters == 0) return "";
  return count >= 1e9 ? fmt::format("{:.1f}B", count / 1e9) : fmt::format("{:.2f}M", count / 1e6);
}

JsonText details(const ModelCard& card) {
  return JsonText::object({{"parent_model", ""},
                           {"format", card.path.extension() == ".gguf" ? "gguf" : "safetensors"},
                           {"family", card.family},
                           {"families", JsonText::array({card.family})},
                           {"parameter_size", parameter_size(card.parameters)},
                           {"quantization_level", card.weight_type}});
}

/// Clients tell models apart by it. Hashing the weights would take too long.
std::string digest(const ModelCard& card) {
  std::string hex;
  for (const auto byte : engine::sha256(fmt::format("{} {} {}", card.name, card.disk_bytes, card.modified)))
    hex += fmt::format("{:02x}", static_cast<unsigned>(byte));
  return hex;
}

JsonFields summary(const ModelCard& card, std::uint64_t size) {
  return {{"name", card.name},
          {"model", card.name},
          {"size", size},
          {"digest", digest(card)},
          {"details", details(card)}};
}

/// Clients ask about every model that is listed, so no weights are loaded for it.
Tokenizer tokenizer_of(const ModelCard& card, const ModelSet& models) {
  const std::vector<Lease> loaded = models.loaded();
  const auto own = std::ranges::find(loaded, card.name, &ServedModel::name);
  return own != loaded.end() ? (*own)->tokenizer : Tokenizer::load(card.path.string());
}

JsonText capabilities(const ModelCard& card, const Tokenizer& tokenizer) {
  if (card.kind == ModelKind::transcriber) return JsonText::array({"audio"});
  if (card.kind == ModelKind::classifier || card.kind == ModelKind::token_classifier)
    return JsonText::array({"classification"});
  if (card.kind != ModelKind::decoder)
    return JsonText::array({card.kind == ModelKind::embedder ? "embedding" : "reranking"});
  std::vector<JsonText> names{"completion"};
  if (tokenizer.has_chat_template()) names.emplace_back("tools");
  if (tokenizer.state().chat_template.dialect().form.thinks) names.emplace_back("thinking");
  if (card.takes_pictures) names.emplace_back("vision");
  if (text::can_infill(tokenizer.state().pipeline)) names.emplace_back("insert");
  return JsonText::array(names);
}

}  // namespace

void list_models(const Call& call) {
  std::vector<JsonText> models;
  for (const ModelCard& card : call.models.list()) {
    JsonFields fields = summary(card, card.disk_bytes);
    fields.emplace_back("modified_at", timestamp(card.modified));
    models.push_back(JsonText::object(fields));
  }
  call.respond({{"models", JsonText::array(models)}});
}

void list_loaded(const Call& call) {
  std::vector<JsonText> models;
  for (const ModelCard& card : call.models.list()) {
    if (!card.loaded) continue;
    JsonFields fields = summary(card, card.loaded->memory_bytes);
    fields.emplace_back("expires_at", timestamp(card.loaded->expires.value_or(never)));
    fields.emplace_back("context_length", card.context);
    models.push_back(JsonText::object(fields));
  }
  call.respond({{"models", JsonText::array(models)}});
}

void show_model(const Call& call) {
  const Field body = call.body();
  const ModelCard card =
      call.models.find(body[body["name"] && body["model"].string_or("").empty() ? "name" : "model"].string());
  const Tokenizer tokenizer = tokenizer_of(card, call.models);
  const std::string context_key = card.family + ".context_length";
  JsonFields info{{"general.architecture", card.family},
                  {"general.basename", card.name},
                  {"general.parameter_count", card.parameters}};
  if (card.context > 0) info.emplace_back(context_key, card.context);
  // Editors look in these two for the context's size, and for whether they can send a suffix.
  const std::string parameters = card.context > 0 ? fmt::format("num_ctx {}", card.context) : "";
  const std::string remark = text::can_infill(tokenizer.state().pipeline) ? "{# takes .Suffix #}" : "";
  call.respond({{"modelfile", ""},
                {"parameters", parameters},
                {"template", tokenizer.chat_template().value_or("") + remark},
                {"details", details(card)},
                {"model_info", JsonText::object(info)},
                {"capabilities", capabilities(card, tokenizer)},
                {"modified_at", timestamp(card.modified)}});
}

void version(const Call& call) { call.respond({{"version", protocol_version}}); }

}  // namespace pestle::server::ollama
