#include "text/dialects/envelope_reader.hpp"

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "formats/json.hpp"
#include "pestle/common.hpp"
#include "text/dialects/literal_reader.hpp"

namespace pestle::text {
namespace {

std::optional<std::string> unquoted(const std::string& token) {
  if (!token.starts_with('"')) return std::nullopt;
  try {
    return parse_json(token, "a tool call").get<std::string>();
  } catch (const Error&) {
    return std::nullopt;
  }
}

constexpr std::string_view json_spaces = " \n\t\r";

std::set<std::string> keys_of(const std::string& object) {
  std::set<std::string> keys;
  const nlohmann::json parsed = nlohmann::json::parse(object, nullptr, false);
  if (!parsed.is_object()) return keys;
  for (const auto& member : parsed.items()) keys.insert(member.key());
  return keys;
}

EnvelopeReader::Status reading_if(bool sound) {
  return sound ? EnvelopeReader::Status::reading : EnvelopeReader::Status::broken;
}

}  // namespace

CallReader::Step EnvelopeReader::read(std::string_view text, bool /*is_last*/) {
  const Status status = push(text[0]);
  return {status, status == Status::broken ? 0U : 1U};
}

EnvelopeReader::Status EnvelopeReader::push(char byte) {
  if (token_.empty() && is_json_space(byte)) return Status::reading;
  switch (place_) {
    case Place::before_object: place_ = Place::between_members; return reading_if(byte == '{');
    case Place::between_members:
      if (byte == '}') return name_.empty() ? Status::broken : Status::complete;
      if (byte != '"') return reading_if(byte == ',');
      place_ = Place::key;
      [[fallthrough]];
    case Place::key: return reading_if(!extend(byte) || end_key());
    case Place::before_colon:
      if (byte != ':') return Status::broken;
      member_.written += ": ";
      place_ = Place::value;
      return Status::reading;
    case Place::value: break;
  }
  return push_to_value(byte);
}

EnvelopeReader::Status EnvelopeReader::push_to_value(char byte) {
  // Where a brace is missing, this is the closing tag.
  if (!in_string_ && byte == '<') return Status::broken;
  const bool ends_scalar = !in_string_ && depth_ == 0 && (byte == ',' || byte == '}' || is_json_space(byte));
  if (ends_scalar) return end_value() ? push(byte) : Status::broken;
  if (token_.empty() && byte == '{' && at_arguments()) in_arguments_ = has_arguments_ = true;
  if (in_arguments_ && in_string_ && !escaped_ && static_cast<unsigned char>(byte) < ' ') {
    append_escaped(arguments_, byte);  // Models write a file's lines as they are.
  } else if (in_arguments_) {
    arguments_ += byte;
  }
  return reading_if(!extend(byte) || end_value());
}

bool EnvelopeReader::extend(char byte) {
  token_ += byte;
  if (!in_arguments_) member_.written += byte;
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    return !in_string_ && depth_ == 0;
  }
  if (byte == '"') in_string_ = true;
  if (byte == '{' || byte == '[') ++depth_;
  if ((byte != '}' && byte != ']') || depth_ == 0) return false;
  return --depth_ == 0;
}

bool EnvelopeReader::end_key() {
  const std::optional<std::string> key = unquoted(std::exchange(token_, {}));
  member_.key = key.value_or("");
  if (!at_name() && !at_arguments() && key != "type" && key != keys_.id_key) has_other_member_ = true;
  place_ = Place::before_colon;
  return key.has_value();
}

bool EnvelopeReader::end_value() {
  const std::string value = std::exchange(token_, {});
  bool is_sound = true;
  const auto is_own_id = [this] { return member_.key == keys_.id_key; };
  if (std::exchange(in_arguments_, false)) {
    holds_brace_ = value.ends_with('}');
    if (holds_brace_) arguments_.pop_back();
  } else if (at_name() || at_arguments()) {
    is_sound = read_own_member(value);
  } else if (!is_own_id() && (member_.key != "type" || unquoted(value) != "function")) {
    has_other_member_ = true;
    others_.push_back(member_);
  }
  if (is_sound) member_ = {};
  place_ = Place::between_members;
  return is_sound;
}

bool EnvelopeReader::read_own_member(const std::string& value) {
  const std::string text = unquoted(value).value_or("");
  if (at_name()) {
    name_ = text;
    return !name_.empty();
  }
  if (value == "null") return true;
  // Models that have seen OpenAI's messages may write the object inside a string.
  if (!text.starts_with('{')) return false;
  const std::size_t last = text.find_last_not_of(json_spaces);
  has_arguments_ = true;
  holds_brace_ = text[last] == '}';
  arguments_ = holds_brace_ ? text.substr(0, last) : text;
  return true;
}

std::string EnvelopeReader::finish() {
  if (in_arguments_) member_ = {};
  if (!has_arguments_) {
    arguments_ = "{";
    holds_brace_ = true;
  }
  std::set<std::string> keys = others_.empty() ? std::set<std::string>() : keys_of(arguments_ + '}');
  // Beside arguments, that is how OpenAI's and Mistral's messages number a call.
  if (has_arguments_) keys.insert("id");
  const auto add_argument = [this](const Member& member) {
    if (arguments_.find_last_not_of(json_spaces) > 0) arguments_ += ", ";
    arguments_ += member.written;
  };
  std::string rest;
  for (const Member& member : others_) {
    if (keys.insert(member.key).second) {
      add_argument(member);
    } else {
      rest.append(rest.empty() ? "" : ", ").append(member.written);
    }
  }
  // A member that breaks off leaves the arguments open, so that nobody takes them for whole.
  if (!member_.written.empty()) {
    add_argument(member_);
  } else if (holds_brace_) {
    arguments_ += '}';
  }
  return rest;
}

}  // namespace pestle::text
