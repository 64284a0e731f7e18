#include "text/tokenizer/stated_steps.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/settings.hpp"

namespace pestle::text {
namespace {

/// One component of tokenizer.json, as a flat list that can be changed.
class StepList {
 public:
  StepList(const Field& file, const char* key, const char* list_key)
      : key_(key), list_key_(list_key), is_given_(file.find(key).has_value()) {
    for (const Field& step : steps_of(file.find(key), list_key)) steps.push_back(Json::parse(step.json()));
  }

  /// The first step that has all of `members`.
  Json* find(const Json& members) {
    const auto found = std::ranges::find_if(steps, [&](const Json& step) { return has_all(step, members); });
    return found == steps.end() ? nullptr : &*found;
  }

  void remove(const Json& members) {
    std::erase_if(steps, [&](const Json& step) { return has_all(step, members); });
  }

  void write_to(Json& file) const {
    if (is_given_ || !steps.empty()) file[key_] = {{"type", "Sequence"}, {list_key_, steps}};
  }

  std::vector<Json> steps;

 private:
  static bool has_all(const Json& step, const Json& members) {
    for (const auto& [key, value] : members.items()) {
      if (step.value(key, Json()) != value) return false;
    }
    return true;
  }

  const char* key_;
  const char* list_key_;
  bool is_given_;
};

struct EditedSteps {
  StepList normalizer;
  StepList pre_tokenizer;
  StepList decoder;
};

Json of_type(const char* type) { return {{"type", type}}; }

std::optional<bool> stated_flag(const Field& config, std::string_view key) {
  return config.find(key) ? std::optional(config.flag(key, false)) : std::nullopt;
}

void state_bert_settings(EditedSteps& steps, const Field& config) {
  Json stated = Json::object();
  if (const auto flag = stated_flag(config, "do_lower_case")) stated["lowercase"] = *flag;
  if (const auto flag = stated_flag(config, "tokenize_chinese_chars")) stated["handle_chinese_chars"] = *flag;
  if (const auto flag = stated_flag(config, "strip_accents")) stated["strip_accents"] = *flag;
  // Here null has a meaning: accents go if capitals do.
  if (config.is_null("strip_accents")) stated["strip_accents"] = nullptr;
  if (stated.empty()) return;
  const Json bert = of_type("BertNormalizer");
  if (steps.normalizer.find(bert) == nullptr) steps.normalizer.steps = {bert};
  steps.normalizer.find(bert)->update(stated);
}

void set_prepend_scheme(Json* metaspace, std::string_view scheme) {
  if (metaspace == nullptr) return;
  metaspace->erase("add_prefix_space");
  (*metaspace)["prepend_scheme"] = scheme;
}

/// Older files of Llama's kind mark spaces in the normalizer, which puts one after every special token too.
void state_llama_settings(EditedSteps& steps, std::optional<bool> prefix, std::optional<bool> legacy) {
  const Json prepend{{"type", "Prepend"}, {"prepend", space_mark}};
  const Json mark_spaces{{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", space_mark}};
  const Json metaspace = of_type("Metaspace");
  std::string old_scheme = steps.normalizer.find(prepend) != nullptr ? "always" : "never";
  if (const Json* step = steps.pre_tokenizer.find(metaspace)) {
    const Field field = Field::parse(step->dump(), "tokenizer.json: pre_tokenizer");
    old_scheme = field.flag("add_prefix_space", true) ? field.string("prepend_scheme", "always") : "never";
  } else if (steps.normalizer.find(mark_spaces) == nullptr) {
    return;  // Some byte-level tokenizers name Llama's class.
  }
  const bool had_prefix = old_scheme != "never";
  const bool has_prefix = prefix.value_or(had_prefix);
  const std::string_view scheme = prepend_scheme(has_prefix, legacy.value_or(old_scheme == "always"));
  if (scheme == old_scheme) return;

  steps.normalizer.remove(prepend);
  steps.normalizer.remove(mark_spaces);
  if (steps.pre_tokenizer.find(metaspace) == nullptr) {
    std::vector<Json>& list = steps.pre_tokenizer.steps;
    list.insert(list.begin(), Json{{"type", "Metaspace"}, {"replacement", space_mark}, {"split", false}});
  }
  set_prepend_scheme(steps.pre_tokenizer.find(metaspace), scheme);
  set_prepend_scheme(steps.decoder.find(metaspace), scheme);
  const Json strip{{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}};
  steps.decoder.remove(strip);
  if (has_prefix && steps.decoder.find(of_type("Fuse")) != nullptr) steps.decoder.steps.push_back(strip);
}

}  // namespace

Field with_stated_settings(const Field& file, const std::filesystem::path& folder, const Field& config) {
  constexpr std::array keys{"add_prefix_space", "legacy", "do_lower_case", "strip_accents",
                            "tokenize_chinese_chars"};
  if (std::ranges::none_of(keys, [&](const char* key) { return config.find(key) || config.is_null(key); }))
    return file;
  const std::string name = read_tokenizer_class(folder, config);
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return name.empty() || std::ranges::count(names, name) > 0;
  };
  EditedSteps steps{{file, "normalizer", "normalizers"},
                    {file, "pre_tokenizer", "pretokenizers"},
                    {file, "decoder", "decoders"}};

  const bool reads_like_bert =
      name.empty()
          ? steps.normalizer.find(of_type("BertNormalizer")) != nullptr
          : is_among({"Bert", "DistilBert", "Electra", "MPNet", "MobileBert", "SqueezeBert", "ConvBert"});
  if (reads_like_bert) state_bert_settings(steps, config);
  const std::optional<bool> prefix = stated_flag(config, "add_prefix_space");
  if (prefix &&
      is_among({"GPT2", "GPTNeoX", "CodeGen", "Qwen2", "Qwen3_5", "Roberta", "Bart", "Longformer"})) {
    if (Json* step = steps.pre_tokenizer.find(of_type("ByteLevel"))) (*step)["add_prefix_space"] = *prefix;
  }
  if (is_among({"Llama", "CodeLlama"})) {
    state_llama_settings(steps, prefix, name == "CodeLlama" ? std::nullopt : stated_flag(config, "legacy"));
  } else if (prefix && is_among({"XLMRoberta", "Camembert"})) {
    for (StepList* list : {&steps.pre_tokenizer, &steps.decoder})
      set_prepend_scheme(list->find(of_type("Metaspace")), prepend_scheme(*prefix, true));
  }

  Json edited = Json::object();
  for (const StepList* list : {&steps.normalizer, &steps.pre_tokenizer, &steps.decoder})
    list->write_to(edited);
  if (const std::optional<Field> kept = file.find("post_processor"))
    edited["post_processor"] = Json::parse(kept->json());
  return Field::parse(edited.dump(), file.place());
}

}  // namespace pestle::text
