#include "models/encoders/heads.hpp"

#include <fmt/core.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/registry.hpp"

namespace pestle::models {
namespace {

/// By how a class's name ends. The first match counts.
constexpr auto task_heads = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"TokenClassification", "a token classifier"},
    {"SequenceClassification", "a sequence classifier"},
    {"Classification", "a classifier"},
    {"Classifier", "a classifier"},
    {"QuestionAnswering", "a model for extractive question answering"},
    {"MultipleChoice", "a multiple-choice model"},
    {"NextSentencePrediction", "a next-sentence predictor"},
    {"Regression", "a regression model"},
    {"RewardModel", "a reward model"},
});

}  // namespace

TaskHead::Labels labels_of_architecture(const Config& config) {
  using enum TaskHead::Labels;
  for (const std::string& name : config.get<std::vector<std::string>>("architectures", {})) {
    if (name.ends_with("ForSequenceClassification")) return texts;
    if (name.ends_with("ForTokenClassification") && is_encoder_family(config)) return tokens;
  }
  return nothing;
}

void refuse_task_head(const Config& config) {
  const bool classifies = labels_of_architecture(config) != TaskHead::Labels::nothing;
  for (const std::string& name : config.get<std::vector<std::string>>("architectures", {})) {
    for (const auto& [ending, kind] : task_heads) {
      if (!name.ends_with(ending)) continue;
      config.reject(
          "architectures",
          fmt::format("has \"{}\": this is {}, which {}", name, kind,
                      classifies
                          ? "generates no text; use `pestle classify`, or load it as an Encoder"
                          : "is not supported; Pestle runs models that generate text, embedding "
                            "models, rerankers, sequence classifiers, and token classifiers on encoders"));
    }
  }
}

}  // namespace pestle::models
