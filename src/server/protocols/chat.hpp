// A conversation with its tools, which every protocol's reader fills in the same way.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocols/order.hpp"
#include "server/served_model.hpp"
#include "text/conversation/conversation.hpp"

namespace pestle::server {

struct ToolDeclaration {
  /// From an object with `name`, `description`, `strict`, and its schema under that key.
  static ToolDeclaration read(const Field& function, std::string_view schema_key = "parameters");

  std::string name;
  std::optional<std::string> description;
  Json parameters;  ///< Null if it has none.
  std::optional<bool> strict;
};

struct Chat {
  text::Conversation conversation;
  ChatFormat format;

  /// `origin` is the field to blame for its name.
  void add_tool(const ToolDeclaration& tool, const Field& origin);
  /// `mode` is `none`, `auto` or `required`.
  void choose_tools(const Field& mode);
  void require_call(const Field& origin);
  /// The reply is one call of it.
  void force_tool(const std::string& name, const Field& origin);
  /// The prompt still shows the others.
  void allow_tools(const std::vector<std::string>& names, const Field& origin);

  /// Whether and how long to think, under the names that any protocol has for that.
  void read_thinking(const Field& body);

  /// The last turn if it is the assistant's, and else a new one.
  text::Turn& assistant_turn();
  text::Turn& add_turn(std::string role);
  /// A tool's turn, which the result's text is then added to.
  text::Turn& add_result(const Field& call_id);
};

/// `param` names the field that has the turns, for errors.
ChatPrompt render_chat(const Chat& chat, const ServedModel& served, const std::string& param,
                       std::size_t max_tokens);
/// For counting, so it may be longer than the context.
std::vector<TokenId> chat_tokens(const Chat& chat, const ServedModel& served, const std::string& param);
/// Sets the request's prompt, and how its replies are read.
void set_chat(Request& request, const Chat& chat, const ServedModel& served, const std::string& param);

/// For a part of a message whose `type` is that of a sound or a file.
[[noreturn]] void refuse_part(const Field& part);
/// The same, but in a tool's result the model is told that it is missing.
void add_media(const Field& part, text::Turn& turn);
[[noreturn]] void refuse_hosted_tool(const Field& tool);

}  // namespace pestle::server
