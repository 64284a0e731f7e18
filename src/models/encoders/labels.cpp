#include "models/encoders/labels.hpp"

#include <fmt/core.h>

#include "base/error.hpp"

namespace pestle::models {
namespace {

LabelSet::Scoring read_scoring(const Config& config, std::int64_t classes) {
  using enum LabelSet::Scoring;
  const auto problem = config.get<std::string>("problem_type", "single_label_classification");
  if (problem == "regression") return none;
  if (problem == "multi_label_classification") return sigmoid;
  if (problem == "single_label_classification") return classes == 1 ? sigmoid : softmax;
  config.reject("problem_type", fmt::format("is \"{}\"; supported are single_label_classification, "
                                            "multi_label_classification and regression",
                                            problem));
}

std::string read_label_name(const Config& names, const std::string& key) try {
  return names.get<std::string>(key, "LABEL_" + key);
} catch (const Error&) {
  // Some fine-tuning scripts name their classes by numbers.
  return fmt::format("{}", names.get<double>(key));
}

}  // namespace

std::int64_t read_label_count(const Config& config) {
  const std::int64_t named = config.get("id2label", Config::empty()).field_count();
  return config.size("num_labels", named > 0 ? named : 2);
}

LabelSet read_labels(const Config& config, bool labels_tokens) {
  const std::int64_t classes = read_label_count(config);
  const Config names = config.get("id2label", Config::empty());
  LabelSet labels{.scoring = labels_tokens ? LabelSet::Scoring::softmax : read_scoring(config, classes)};
  labels.names.reserve(classes);
  for (std::int64_t id = 0; id < classes; ++id) {
    const std::string key = std::to_string(id);
    labels.names.push_back(read_label_name(names, key));
  }
  return labels;
}

}  // namespace pestle::models
