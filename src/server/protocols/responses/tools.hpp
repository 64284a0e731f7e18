// A model knows only functions. A custom tool is one with a single string, and a namespace is part of a name.
#pragma once

#include <map>
#include <string>

#include "server/protocols/chat.hpp"

namespace pestle::server::responses {

/// What a client calls a tool.
struct ToolIdentity {
  std::string name;
  std::string space;  ///< Empty outside a namespace.
  bool is_custom = false;
};

/// By the names that the model sees.
using ToolIdentities = std::map<std::string, ToolIdentity>;

/// The request's `tools`, those that its input adds, and the choice among them.
ToolIdentities read_tools(const Field& body, Chat& chat);

/// What the model calls the tool that this call or choice names.
std::string function_name(const Field& reference);

// Between a custom tool's input and the function's arguments.
Json custom_arguments(const std::string& input);
std::string custom_input(const std::string& arguments);

}  // namespace pestle::server::responses
