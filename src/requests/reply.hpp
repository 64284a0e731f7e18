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
#include "requests/reply_reading.hpp"
#include "text/tokenizer/stream_decoder.hpp"

namespace pestle {

class Reply {
 public:
  /// `reading` is null unless the request is a chat, and must outlive the reply.
  Reply(const LoadedModel& model, const Request& request, const ReplyReading* reading,
        std::span<const TokenId> prompt, int index);

  /// Throws if the event is a failure. The reply may end before its engine request does, at a stop string
  /// or after its calls, and then takes no more events.
  void accept(const engine::Event& event);
  void end(FinishReason reason);
  bool ended() const { return ended_; }

  /// What is new since the last call. It takes several updates only if thinking, text and calls came in
  /// another order.
  std::vector<Update> take();

 private:
  ScoredToken score(TokenId token, std::span<const float> logits, std::int64_t position) const;
  void add_token(const engine::Event& event);
  void add_text(const std::string& piece);
  bool stopped() const { return stops_.stopped() || (parser_ && parser_->done()); }

  int logprobs_;  ///< How many alternatives to report; -1 for no log-probabilities at all.
  text::StreamDecoder decoder_;
  engine::StopStrings stops_;
  std::optional<text::ReplyParser> parser_;
  const ReplyReading* reading_;
  int index_;
  int cached_tokens_ = 0;
  std::vector<Update> updates_{1};  ///< The first has all the tokens.
  bool ended_ = false;
};

[[noreturn]] void fail_on_invalid_logits(std::int64_t position);

}  // namespace pestle
