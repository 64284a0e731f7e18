// The texts that an encoder was trained to see before a query, a document or another kind of input.
#pragma once

#include <string>
#include <string_view>

#include "formats/config.hpp"

namespace pestle::models {

class Prompts {
 public:
  Prompts() = default;
  /// `model` is config_sentence_transformers.json.
  explicit Prompts(const Config& model);

  /// The one that `default_prompt_name` names, or else empty.
  const std::string& by_default() const { return by_default_; }
  /// The prompt of that name, or of another name for the same kind of text. Empty if the kind is a usual one
  /// that the model has no prompt for; any other name that it lacks is an error.
  std::string for_type(std::string_view input_type) const;

 private:
  Config named_ = Config::empty();
  std::string by_default_;
};

}  // namespace pestle::models
