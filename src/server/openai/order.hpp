// What a client asks for, read from the body of its request. Every function throws a `Refusal`, or an `Error`
// that stands for one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/service.hpp"
#include "requests/fitting_prompt.hpp"
#include "server/openai/field.hpp"

namespace pestle::server {

namespace limits {
inline constexpr int choices = 128;
inline constexpr int replies = 1024;  ///< Prompts times choices.
inline constexpr int top_logprobs = 20;
inline constexpr std::size_t stop_strings = 64;
inline constexpr std::size_t stop_bytes = 1024;
inline constexpr std::size_t messages = 16384;
inline constexpr std::size_t tokenized = std::size_t{1}
                                         << 20;  ///< By /tokenize, unless the context is longer.
// What an answer repeats of its prompts, in all of its choices.
inline constexpr std::size_t echoed_bytes = std::size_t{8} << 20;
inline constexpr std::size_t echoed_tokens = std::size_t{1} << 21;  ///< Their alternatives count too.
inline constexpr std::size_t tools = 128;
inline constexpr std::size_t tool_name_bytes = 128;
}  // namespace limits

struct Order {
  Request request;
  bool stream = false;
  bool include_usage = false;
  bool return_token_ids = false;
  /// With `echo`, each prompt's text.
  std::vector<std::string> echoes;
  /// See `limits`.
  std::size_t echoed_bytes = 0;
  std::size_t echoed_tokens = 0;
};

Order read_completion_order(const Field& body, const Model& model);
Order read_chat_order(const Field& body, const Model& model);

// Their parts.

/// All that the two have in common.
Order read_shared_options(const Field& body, const Model& model);
ChatFormat read_tools(const Field& body);
std::vector<TokenId> read_chat_prompt(const Field& body, const Model& model, std::size_t max_tokens);
/// Nothing stands for no limit.
std::optional<int> read_max_tokens(const Field& body, int least, std::optional<int> by_default);

}  // namespace pestle::server
