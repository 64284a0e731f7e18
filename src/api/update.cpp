#include <algorithm>
#include <iterator>

#include "pestle/service.hpp"

namespace pestle {

void Update::append(Update next) {
  reply = next.reply;
  std::ranges::move(next.prompt_tokens, std::back_inserter(prompt_tokens));
  std::ranges::move(next.tokens, std::back_inserter(tokens));
  text += next.text;
  reasoning += next.reasoning;
  for (ToolCallPiece& piece : next.tool_calls) {
    if (!tool_calls.empty() && tool_calls.back().call == piece.call) {
      tool_calls.back().arguments += piece.arguments;
    } else {
      tool_calls.push_back(std::move(piece));
    }
  }
  cached_tokens = std::max(cached_tokens, next.cached_tokens);
  if (next.finish_reason) finish_reason = next.finish_reason;
  if (next.error) error = std::move(next.error);
  seed = next.seed;
}

}  // namespace pestle
