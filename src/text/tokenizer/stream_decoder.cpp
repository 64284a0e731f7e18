#include "text/tokenizer/stream_decoder.hpp"

#include <utility>

#include "text/tokenizer/pipeline.hpp"

namespace pestle::text {

StreamDecoder::StreamDecoder(Tokenizer tokenizer, std::span<const TokenId> prompt)
    : pipeline_(std::move(tokenizer.pipeline_)), decoding_(pipeline_->decoder) {
  for (auto id = prompt.rbegin(); id != prompt.rend(); ++id) {
    if (const auto token = pipeline_->token(*id, false)) {
      decoding_.resume_after(*token);
      break;
    }
  }
}

std::string StreamDecoder::push(TokenId id) {
  std::string text;
  if (const auto token = pipeline_->token(id, false)) decoding_.push(*token, text);
  return text;
}

std::string StreamDecoder::finish() {
  std::string text;
  decoding_.finish(text);
  return text;
}

}  // namespace pestle::text
