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

void refuse_task_head(const Config& config) {
  for (const std::string& name : config.get<std::vector<std::string>>("architectures", {})) {
    const bool scores_texts = name.ends_with("ForSequenceClassification");
    if (scores_texts && is_encoder_family(config)) continue;
    for (const auto& [ending, kind] : task_heads) {
      if (!name.ends_with(ending)) continue;
      config.reject(
          "architectures",
          fmt::format(
              "has \"{}\": this is {}{}, which is not supported; Pestle runs models that generate "
              "text, embedding models, and cross-encoders on BERT, RoBERTa or XLM-R",
              name, kind,
              scores_texts ? fmt::format(" on a {} decoder", config.get<std::string>("model_type")) : ""));
    }
  }
}

}  // namespace pestle::models
