#include "requests/reply_reading.hpp"

#include <algorithm>

#include "text/dialects/reply_grammar.hpp"

namespace pestle {

ReplyReading::ReplyReading(const LoadedTokenizer& tokenizer, const Request& request)
    : tokenizer_(tokenizer.pipeline), reply_so_far_(request.chat->reply_so_far.value_or("")) {
  const GenerateOptions& options = request.options;
  const bool has_grammar = options.json_schema || options.regex || options.grammar;
  syntax_ = std::make_shared<const text::ReplySyntax>(
      text::reply_syntax(tokenizer.chat_template.dialect().form, *request.chat, has_grammar));
  markup_ = form().markup(!syntax_->tools.empty());
}

text::ReplyStart ReplyReading::start_after(std::span<const TokenId> prompt) const {
  // Enough for the markup of empty thinking, even at a byte a token.
  constexpr std::size_t tail_tokens = 96;
  const std::string tail = tokenizer_.decode(prompt.last(std::min(tail_tokens, prompt.size())), true);
  return text::reply_start(form(), tail, reply_so_far_);
}

bool ReplyReading::is_marker(TokenId token) const {
  return tokenizer_.is_special(token) && text::holds(markup_, tokenizer_.token_bytes(token));
}

}  // namespace pestle
