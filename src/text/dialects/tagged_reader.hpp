#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "text/dialects/argument_types.hpp"
#include "text/dialects/call_reader.hpp"
#include "text/dialects/reply_form.hpp"

namespace pestle::text {

/// Reads arguments that each stand between tags. A string is given out as it comes, and another value when it
/// is whole.
class TaggedReader final : public CallReader {
 public:
  /// The form must outlive it. `parameters` is the tool's schema, if it is known.
  TaggedReader(const CallForm& form, const std::string& parameters);

  Step read(std::string_view text, bool is_last) override;
  std::string finish() override;

 private:
  enum class Place : std::uint8_t { between_arguments, key, before_value, value, end };

  Step read_between(std::string_view text, bool is_last);
  Step read_key(std::string_view text, bool is_last);
  Step read_value(std::string_view text, bool is_last);
  void begin_value(ArgumentType type);
  void end_value();

  const ArgumentTags& tags_;
  const std::vector<Pattern> ends_;
  const std::vector<Pattern> after_value_;
  const nlohmann::json parameters_;
  Place place_ = Place::between_arguments;
  std::string held_;  ///< The key in hand, or a value that may not be a string.
  ArgumentType type_;
  std::string_view value_space_;  ///< What the template writes before a value, and is no part of it.
};

}  // namespace pestle::text
