// From a conversation to the request that a chat template renders.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/conversation/conversation.hpp"
#include "text/dialects/dialect.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

struct TemplateRequest {
  std::string body;
  /// By a message's index, the parts of its content that Pestle wrote, in order.
  std::map<std::size_t, std::vector<ByteRange>> additions;
};

/// Its turns must have been adapted. `place` is where its tools go.
TemplateRequest template_request(Conversation conversation, const Dialect& dialect, ToolsPlace place);

/// The tokens after which the model's thinking is to be closed, where the template cannot see to that.
std::optional<int> thinking_budget(const Conversation& conversation, const Dialect& dialect);

/// A call's arguments as JSON text.
std::string quoted_arguments(const Json& arguments);

}  // namespace pestle::text
