// How a model marks its thinking and its calls. The parser, the grammar and the writer all go by this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"
#include "text/dialects/pattern.hpp"

namespace pestle::text {

enum class ArgumentSyntax : std::uint8_t {
  json,
  python,  ///< `(city="Oslo", exact=True)`
  gemma,   ///< `{city:<|"|>Oslo<|"|>,days:2}`
  tagged,  ///< Each argument between tags of its own, with its string unquoted.
};

inline constexpr std::string_view gemma_quote = R"(<|"|>)";

/// As in `<parameter=KEY>`, the value, and `</parameter>`.
struct ArgumentTags {
  Pattern before_key;
  /// Where these two differ, they tell a value's type. Otherwise the tool's schema does.
  Pattern before_string;
  Pattern before_other;
  Pattern after_value;
};

/// A call that is one JSON object, as in `{"name": "f", "arguments": {}}`.
struct Envelope {
  std::string name_key = "name";
  std::string arguments_key = "arguments";
  std::optional<std::string> id_key;  ///< If the template numbers its calls there.
  /// What comes before the arguments, the usual way first, and what comes after them.
  std::vector<Pattern> heads;
  Pattern tail = "}";
};

struct Opening {
  Pattern pattern;              ///< All that comes before the envelope, or else before the arguments.
  bool may_follow_text = true;  ///< If not, it counts only before any text.
};

struct CallForm {
  std::vector<Opening> openings;  ///< The usual one first.
  ArgumentSyntax arguments = ArgumentSyntax::json;
  std::optional<Envelope> envelope;
  ArgumentTags tags;
  /// From the end of one call to where an opening ends. Without it, each call has an opening.
  std::optional<Pattern> next;
  Pattern closing;  ///< After the last call.
  Pattern ending;   ///< What may follow that, before the end token.

  /// What may come right after an opening, and so shows that it was one.
  std::vector<Pattern> starts_of_arguments() const;
  /// What may come right after a call's last argument.
  std::vector<Pattern> ends_of_arguments() const;
};

struct ReplyForm {
  /// Whether the template speaks of thinking. A reply that starts with `<think>` is read so in any case.
  bool thinks = false;
  Pattern open_thinking = "<think>";
  Pattern close_thinking = "</think>";
  // Any of these around the text is dropped.
  std::vector<Pattern> open_text;
  std::vector<Pattern> close_text;
  /// The first `own_calls` are those that the model is known to write, or may be. Only they are enforced.
  std::vector<CallForm> calls;
  std::size_t own_calls = 1;

  /// All of its markup in one text, to see whether a token is part of it.
  std::string markup(bool with_calls) const;
};

/// A call's name, and its arguments as JSON text.
struct WrittenCall {
  std::string name;
  std::string arguments;
};

/// As a model would write them. There must be at least one.
std::string write_calls(const CallForm& form, const std::vector<WrittenCall>& calls);
/// With a space after each comma and colon, as templates write it.
std::string write_json(const Json& value);

}  // namespace pestle::text
