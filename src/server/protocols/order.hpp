// What a client asks for, read from the body of its request. Every function throws a `Refusal`, or an `Error`
// that stands for one.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/service.hpp"
#include "requests/fitting_prompt.hpp"
#include "server/protocols/field.hpp"

namespace pestle::server {

namespace limits {
inline constexpr int choices = 128;
inline constexpr int replies = 1024;  ///< Prompts times choices.
inline constexpr int top_logprobs = 20;
inline constexpr std::size_t stop_strings = 64;
inline constexpr int beams = 16;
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

// What the protocols have in common.

/// `object` has the sampling options, `stop` and the rest, under the names that any protocol gives them.
GenerateOptions read_generate_options(const Field& object, int vocabulary);
std::vector<std::string> read_stop_strings(const Field& field);
/// Nothing stands for no limit.
std::optional<int> read_max_tokens(const Field& object, int least, std::optional<int> by_default);
/// The schema of a format whose `type` is `text`, `json_object` or `json_schema`, if it needs one.
std::optional<std::string> read_reply_format(const Field& format);

}  // namespace pestle::server
