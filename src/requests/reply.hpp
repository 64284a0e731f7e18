// From the engine's events to text, thinking, calls and log-probabilities.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/stop_strings.hpp"
#include "loading/loaded_model.hpp"
#include "pestle/service.hpp"
#include "text/tokenizer/stream_decoder.hpp"
#include "text/tools/reply_parser.hpp"

namespace pestle {

enum class Thinking : std::uint8_t {
  none,      ///< The model does not think, or the prompt has closed its thinking.
  possible,  ///< The reply may start with it.
  opened,    ///< The prompt ends inside it.
};

Thinking thinking_after(const LoadedTokenizer& tokenizer, std::span<const TokenId> prompt);

/// The request's `chat` must be set.
text::ReplySyntax reply_syntax(const LoadedTokenizer& tokenizer, const Request& request,
                               std::span<const TokenId> prompt);

class Reply {
 public:
  Reply(const LoadedModel& model, const Request& request, std::span<const TokenId> prompt, int index);

  /// Throws if the event is a failure. The reply may end before its engine request does, at a stop string
  /// or after its calls, and then takes no more events.
  void accept(const engine::Event& event);
  void end(FinishReason reason);
  bool ended() const { return ended_; }

  /// What is new since the last call, if anything is.
  std::optional<Update> take();

 private:
  ScoredToken score(TokenId token, std::span<const float> logits, std::int64_t position) const;
  void add_text(const std::string& piece);
  bool stopped() const { return stops_.stopped() || (parser_ && parser_->done()); }

  int logprobs_;  ///< How many alternatives to report; -1 for no log-probabilities at all.
  text::StreamDecoder decoder_;
  engine::StopStrings stops_;
  std::optional<text::ReplyParser> parser_;
  std::vector<TokenId> marker_ids_;  ///< The parser needs their text, even if they are special.
  Update update_;
  bool ended_ = false;
};

[[noreturn]] void fail_on_invalid_logits(std::int64_t position);

}  // namespace pestle
