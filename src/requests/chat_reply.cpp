#include "requests/chat_reply.hpp"

#include <algorithm>

#include "text/tools/reply_grammar.hpp"

namespace pestle {

Thinking thinking_after(const LoadedTokenizer& tokenizer, std::span<const TokenId> prompt) {
  // Enough for a marker and some line ends, even at a byte a token.
  constexpr std::size_t tail_tokens = 16;
  std::string tail = tokenizer.pipeline.decode(prompt.last(std::min(tail_tokens, prompt.size())), true);
  while (!tail.empty() && text::is_json_space(tail.back())) tail.pop_back();
  if (tail.ends_with(text::markup::open_thinking)) return Thinking::opened;
  if (tail.ends_with(text::markup::close_thinking)) return Thinking::none;
  return tokenizer.chat_template.dialect().thinks ? Thinking::possible : Thinking::none;
}

text::ReplySyntax reply_syntax(const LoadedTokenizer& tokenizer, const Request& request,
                               std::span<const TokenId> prompt) {
  const ChatFormat& format = *request.chat;
  text::ReplySyntax syntax{.starts_thinking = thinking_after(tokenizer, prompt) == Thinking::opened,
                           .form = tokenizer.chat_template.dialect().form,
                           .single_call = !format.parallel_calls,
                           .unmixed = format.require_call || request.options.json_schema,
                           .bare_openings = text::guarded_openings(format)};
  for (const Tool& tool : format.tools) syntax.tools.push_back(tool.name);
  return syntax;
}

}  // namespace pestle
