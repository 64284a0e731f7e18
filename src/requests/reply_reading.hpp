// How the replies to one chat request are read.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "loading/loaded_tokenizer.hpp"
#include "pestle/service.hpp"
#include "text/dialects/reply_parser.hpp"

namespace pestle {

class ReplyReading {
 public:
  /// The request's `chat` must be set. The tokenizer must outlive this.
  ReplyReading(const LoadedTokenizer& tokenizer, const Request& request);

  const text::ReplyForm& form() const { return syntax_->form; }
  text::ReplyStart start_after(std::span<const TokenId> prompt) const;
  text::ReplyParser parser(text::ReplyStart start) const { return {syntax_, start}; }
  /// Whether it is a special token whose text the parser needs.
  bool is_marker(TokenId token) const;

 private:
  const text::Tokenizer& tokenizer_;
  std::shared_ptr<const text::ReplySyntax> syntax_;
  std::string markup_;
  std::string reply_so_far_;
};

}  // namespace pestle
