#include "text/template_sources.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/utf8.hpp"
#include "formats/gguf/model.hpp"
#include "formats/gguf/shards.hpp"
#include "formats/lfs_pointer.hpp"
#include "formats/paths.hpp"
#include "text/jinja/budget.hpp"
#include "text/tokenizer_config.hpp"

namespace pestle::text {
namespace {

TemplateSources read_jinja_files(const std::filesystem::path& folder) {
  TemplateSources sources;
  const std::filesystem::path main_file = folder / "chat_template.jinja";
  if (is_listed(main_file)) sources["default"] = read_template_file(main_file);
  std::error_code no_such_folder;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder / "additional_chat_templates", no_such_folder)) {
    const std::filesystem::path& file = entry.path();
    const bool hidden = file.filename().string().starts_with('.');
    if (file.extension() == ".jinja" && !hidden) sources[file.stem().string()] = read_template_file(file);
  }
  return sources;
}

/// `chat_template` is a string, a list of `{name, template}`, or an object of templates by name.
TemplateSources read_inline_templates(const std::filesystem::path& file) {
  const Json settings = read_tokenizer_settings(file);
  const auto field = settings.find("chat_template");
  if (field == settings.end() || field->is_null()) return {};
  const std::string origin = file.string() + ": chat_template";
  if (field->is_string()) return {{"default", {origin, field->get<std::string>()}}};

  TemplateSources sources;
  for (const auto& [key, entry] : field->items()) {
    const bool listed = entry.is_object() && entry.contains("name") && entry.contains("template");
    const Json name = listed ? entry["name"] : Json(key);
    const Json& text = listed ? entry["template"] : entry;
    if (!name.is_string() || !text.is_string() || listed != field->is_array()) {
      fail(R"({} must be a string, or a list of objects with the strings "name" and "template")", origin);
    }
    const auto& label = name.get_ref<const std::string&>();
    sources[label] = {fmt::format("{} '{}'", origin, label), text.get<std::string>()};
  }
  return sources;
}

bool knows_pictures(const TemplateSources& sources) {
  return std::ranges::any_of(
      sources, [](const auto& entry) { return entry.second.text.find("image") != std::string::npos; });
}

TemplateSources read_gguf_templates(const std::filesystem::path& file) {
  constexpr std::string_view usual = "tokenizer.chat_template";
  const gguf::Header header = gguf::read_first_shard(file);
  TemplateSources sources;
  for (const std::string& key : header.keys_starting_with(usual)) {
    if (key != usual && key[usual.size()] != '.') continue;
    const std::string origin = fmt::format("{}: {}", file.string(), key);
    const std::string_view text = header.text(key).value_or("");
    if (text.size() > jinja::limits::source_bytes)
      fail("{}: is over the limit of {} bytes", origin, jinja::limits::source_bytes);
    utf8::require_valid(text, origin);
    sources[key == usual ? "default" : key.substr(usual.size() + 1)] = {origin, std::string(text)};
  }
  return sources;
}

}  // namespace

TemplateSource read_template_file(const std::filesystem::path& file) {
  std::string text = read_text_file(file, jinja::limits::source_bytes);
  refuse_lfs_pointer(text, file.string());
  return {file.string(), std::move(text)};
}

TemplateSources read_template_sources(const std::filesystem::path& folder) {
  if (gguf::is_model_file(folder)) return read_gguf_templates(folder);
  TemplateSources sources = read_jinja_files(folder);
  if (!sources.empty()) return sources;
  sources = read_inline_templates(folder / "tokenizer_config.json");
  for (const char* file : {"chat_template.json", "processor_config.json"}) {
    if (knows_pictures(sources)) break;
    TemplateSources processors = read_inline_templates(folder / file);
    if (sources.empty() || knows_pictures(processors)) sources = std::move(processors);
  }
  return sources;
}

}  // namespace pestle::text
