// Where a model's folder keeps its chat templates.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace pestle::text {

struct TemplateSource {
  /// What errors call it.
  std::string origin;
  std::string text;
};

/// By name. A model's only template is called `default`.
using TemplateSources = std::map<std::string, TemplateSource, std::less<>>;

TemplateSource read_template_file(const std::filesystem::path& file);

/// The first found of: Jinja files, tokenizer_config.json, chat_template.json and processor_config.json. The
/// last two come before the second if only they speak of pictures. Empty if there is none.
TemplateSources read_template_sources(const std::filesystem::path& folder);

}  // namespace pestle::text
