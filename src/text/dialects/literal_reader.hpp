#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "text/dialects/call_reader.hpp"
#include "text/dialects/pattern.hpp"

namespace pestle::text {

/// Turns an object or a list into JSON, from JSON itself, from Python's literals and keyword arguments, or
/// from Gemma's notation. JSON stays as it was written.
class LiteralReader final : public CallReader {
 public:
  Step read(std::string_view text, bool is_last) override;
  std::string finish() override;

 private:
  Step read_string(std::string_view text, bool is_last);
  /// Whether a quote before `rest` ends its string.
  Match::Kind follows_string(std::string_view rest) const;
  Step read_escape(std::string_view text, bool is_last);
  /// Writes the word in hand, which `next` ends.
  void end_word(char next);
  void begin_value();

  std::string closers_;        ///< Of the brackets that are open, as JSON has them.
  std::string_view quote_;     ///< What ends the string in hand. Empty outside one.
  std::string word_;           ///< A number, or a name without quotes.
  std::string comma_;          ///< With the space after it. Python allows one before a closing bracket.
  bool has_keywords_ = false;  ///< The outermost bracket is that of a call in Python.
};

/// The JSON for all of `text`, if that is one value in any of those notations.
std::optional<std::string> literal_as_json(std::string_view text);

/// Appends a byte of a string's value to its JSON text.
void append_escaped(std::string& json, char byte);

}  // namespace pestle::text
