// What a request's replies may say.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "loading/loaded_model.hpp"
#include "pestle/service.hpp"
#include "requests/reply_reading.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle {

class Constraints {
 public:
  /// Compiles the request's grammar and tools. Throws if they cannot be enforced. `reading` is null unless
  /// the request is a chat, and must outlive this.
  Constraints(const LoadedModel& model, const Request& request, const ReplyReading* reading);

  /// A filter for one reply to `prompt`; null if anything may follow. A request's filters share their masks.
  std::shared_ptr<text::TokenFilter> make_filter(std::span<const TokenId> prompt) const;

 private:
  text::ReplyStart start_after(std::span<const TokenId> prompt) const;

  const ReplyReading* reading_;
  std::map<text::ReplyStart, text::Grammar::FilterMaker> filters_;  ///< For the ways that the prompts end.
};

}  // namespace pestle
