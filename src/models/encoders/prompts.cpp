#include "models/encoders/prompts.hpp"

#include <algorithm>
#include <vector>

#include "base/error.hpp"

namespace pestle::models {

Prompts::Prompts(const Config& model) : named_(model.get("prompts", Config::empty())) {
  const auto name = model.find<std::string>("default_prompt_name");
  if (!name) return;
  if (!named_.has(*name) && *name != "query" && *name != "document")
    model.reject("default_prompt_name", fmt::format("is \"{}\", which is not among the prompts", *name));
  by_default_ = named_.get<std::string>(*name, "");
}

std::string Prompts::for_type(std::string_view input_type) const {
  // The names that models' files and the APIs of Cohere, Voyage and NVIDIA have for each kind.
  static const std::vector<std::vector<std::string_view>> kinds{
      {"query", "search_query"},
      {"document", "passage", "corpus", "search_document"},
      {"classification", "Classification"},
      {"clustering", "Clustering"}};
  // sentence-transformers saves an empty query and document prompt for a model that has none by those names.
  if (std::string own = named_.get<std::string>(input_type, ""); !own.empty()) return own;
  for (const std::vector<std::string_view>& names : kinds) {
    if (std::ranges::count(names, input_type) == 0) continue;
    for (const std::string_view name : names) {
      if (std::string prompt = named_.get<std::string>(name, ""); !prompt.empty()) return prompt;
    }
    return "";
  }
  if (!named_.has(input_type)) {
    reject_argument(
        "the input type must be query, document or the name of one of the model's prompts, not '{}'",
        input_type);
  }
  return "";
}

}  // namespace pestle::models
