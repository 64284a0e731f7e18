// What a request's replies may say.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "loading/loaded_model.hpp"
#include "pestle/service.hpp"
#include "requests/reply.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle {

class Constraints {
 public:
  /// Compiles the request's schema and tools. Throws if they cannot be enforced.
  Constraints(const LoadedModel& model, const Request& request);

  /// A filter for one reply to `prompt`; null if anything may follow. A request's filters share their masks.
  std::shared_ptr<text::TokenFilter> make_filter(std::span<const TokenId> prompt) const;

 private:
  Thinking thinking_of(std::span<const TokenId> prompt) const;

  const LoadedModel& model_;
  bool chat_;
  std::map<Thinking, text::Grammar::FilterMaker> filters_;  ///< For the ways that the prompts end.
};

}  // namespace pestle
