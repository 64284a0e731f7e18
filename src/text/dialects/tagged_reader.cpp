#include "text/dialects/tagged_reader.hpp"

#include <utility>

#include "formats/json_text.hpp"
#include "text/dialects/literal_reader.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_key_bytes = 1024;

}  // namespace

TaggedReader::TaggedReader(const CallForm& form, const std::string& parameters)
    : tags_(form.tags),
      ends_(form.ends_of_arguments()),
      after_value_(form.starts_of_arguments()),
      parameters_(nlohmann::json::parse(parameters, nullptr, false)) {
  arguments_ = "{";
}

CallReader::Step TaggedReader::read(std::string_view text, bool is_last) {
  if (place_ == Place::between_arguments) return read_between(text, is_last);
  if (place_ == Place::key) return read_key(text, is_last);
  if (place_ == Place::before_value) {
    if (value_space_.size() > text.size() && value_space_.starts_with(text) && !is_last) return {};
    place_ = Place::value;
    if (!value_space_.empty() && text.starts_with(value_space_)) return {.used = value_space_.size()};
  }
  return read_value(text, is_last);
}

CallReader::Step TaggedReader::read_between(std::string_view text, bool is_last) {
  const Match key = tags_.before_key.match(text);
  if (key.kind == Match::Kind::whole) {
    place_ = Place::key;
    return {.used = key.size};
  }
  const Match::Kind end = starts_with_any(text, ends_);
  if (end != Match::Kind::whole && (key.kind == Match::Kind::partial || end == Match::Kind::partial)) {
    if (!is_last) return {};
    // If it is cut off here, there may have been more arguments to come.
    if (key.kind == Match::Kind::partial && text.find_first_not_of(" \n") != std::string_view::npos)
      return {Status::broken, text.size()};
  }
  place_ = Place::end;
  return {Status::complete};
}

CallReader::Step TaggedReader::read_key(std::string_view text, bool is_last) {
  const bool tells_type = tags_.before_string != tags_.before_other;
  for (const Pattern* before : {&tags_.before_string, &tags_.before_other}) {
    const Match match = before->match(text);
    if (match.kind == Match::Kind::partial && !is_last) return {};
    if (match.kind != Match::Kind::whole) continue;
    value_space_ = before->trailing_space;
    if (tells_type) {
      begin_value(before == &tags_.before_string ? ArgumentType::only_strings() : ArgumentType::no_strings());
    } else {
      begin_value(argument_type(parameters_, held_));
    }
    return {.used = match.size};
  }
  // Some forms name each other type as well, in one word.
  if (const std::size_t same = common_prefix(tags_.before_string, tags_.before_other); tells_type) {
    const Match match =
        (tags_.before_other.first(same) + "{id}" + tags_.before_other.from(same + 1)).match(text);
    if (match.kind == Match::Kind::partial && !is_last) return {};
    if (match.kind == Match::Kind::whole) {
      begin_value(ArgumentType::no_strings());
      return {.used = match.size};
    }
  }
  if (held_.size() == max_key_bytes) return {Status::broken};
  held_ += text[0];
  return {.used = 1};
}

void TaggedReader::begin_value(ArgumentType type) {
  type_ = type;
  if (arguments_.size() > 1) arguments_ += ", ";
  arguments_ += JsonText(std::exchange(held_, {})).text() + (type_.is_only_string() ? ": \"" : ": ");
  place_ = Place::before_value;
}

CallReader::Step TaggedReader::read_value(std::string_view text, bool is_last) {
  // Only the space that the template writes before the closing tag is dropped.
  const std::string& space = tags_.after_value.words[0].space;
  const std::size_t skipped = text.starts_with(space) ? space.size() : 0;
  const std::string_view tag = text.substr(skipped);
  if (space.starts_with(text) && !is_last) return {};
  if (!tag.empty() && !is_json_space(tag[0])) {
    const Match closing = tags_.after_value.match(tag);
    // A value may quote its own closing tag, so what follows decides.
    const Match::Kind kind = closing.kind == Match::Kind::whole
                                 ? starts_with_any(tag.substr(closing.size), after_value_)
                                 : closing.kind;
    if (kind == Match::Kind::partial && !is_last) return {};
    if (closing.kind == Match::Kind::whole && kind != Match::Kind::none) {
      end_value();
      return {.used = skipped + closing.size};
    }
  }
  if (type_.is_only_string()) {
    append_escaped(arguments_, text[0]);
  } else {
    held_ += text[0];
  }
  return {.used = 1};
}

void TaggedReader::end_value() {
  arguments_ += type_.is_only_string() ? "\"" : type_.as_json(std::exchange(held_, {}));
  place_ = Place::between_arguments;
}

std::string TaggedReader::finish() {
  // Arguments that break off stay open, so that nobody takes them for whole.
  if (place_ == Place::key) arguments_ += arguments_.size() > 1 ? ", \"" : "\"";
  arguments_ += place_ == Place::end ? "}" : held_;
  return {};
}

}  // namespace pestle::text
