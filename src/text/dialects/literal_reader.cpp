#include "text/dialects/literal_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/json_text.hpp"
#include "text/dialects/reply_form.hpp"

namespace pestle::text {
namespace {

/// How far after a quote it looks, to see whether that ends its string.
constexpr std::size_t most_bytes_ahead = 64;

/// The longer before the shorter.
constexpr std::array<std::string_view, 5> quotes{gemma_quote, R"(""")", "'''", "\"", "'"};

bool is_among(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

std::optional<std::string> scalar_as_json(std::string_view word) {
  if (word == "True" || word == "False") return word == "True" ? "true" : "false";
  if (word == "None") return "null";
  return nlohmann::json::accept(word) ? std::optional(std::string(word)) : std::nullopt;
}

}  // namespace

void append_escaped(std::string& json, char byte) {
  constexpr std::string_view plain = "\"\\\n\r\t";
  if (const std::size_t place = plain.find(byte); place != std::string_view::npos) {
    json.append(1, '\\').append(1, "\"\\nrt"[place]);
  } else if (static_cast<unsigned char>(byte) < ' ') {
    json += fmt::format("\\u{:04x}", static_cast<int>(byte));
  } else {
    json += byte;
  }
}

CallReader::Step LiteralReader::read(std::string_view text, bool is_last) {
  if (!quote_.empty()) return read_string(text, is_last);
  const char byte = text[0];
  const auto may_become = [&](std::string_view quote) { return quote != text && quote.starts_with(text); };
  if (!is_last && std::ranges::any_of(quotes, may_become)) return {};
  if (byte == '<' && !text.starts_with(gemma_quote)) return {Status::broken};
  if (is_json_space(byte) && word_.empty()) {
    if (!closers_.empty()) (comma_.empty() ? arguments_ : comma_) += byte;
    return {.used = 1};
  }
  // An apostrophe can be part of a bare key.
  if (!is_among(byte, word_.empty() ? "<\"'{[(}]),:=" : "<\"{[(}]),:=")) {
    word_ += byte;
    return {.used = 1};
  }
  end_word(byte);
  if (is_among(byte, "}])")) {
    if (closers_.empty()) return {Status::broken};
    comma_.clear();
    arguments_ += closers_.back();
    closers_.pop_back();
    return {closers_.empty() ? Status::complete : Status::reading, 1};
  }
  begin_value();
  if (is_among(byte, "<\"'")) {
    quote_ = *std::ranges::find_if(quotes, [&](std::string_view quote) { return text.starts_with(quote); });
    arguments_ += '"';
    return {.used = quote_.size()};
  }
  if (is_among(byte, "{[(")) {
    if (closers_.empty()) has_keywords_ = byte == '(';
    const bool is_object = byte == '{' || (byte == '(' && closers_.empty());
    arguments_ += is_object ? '{' : '[';
    closers_ += is_object ? '}' : ']';
  } else if (byte == ',') {
    comma_ = ",";
  } else {
    arguments_ += byte == '=' ? ": " : ":";
  }
  return {.used = 1};
}

CallReader::Step LiteralReader::read_string(std::string_view text, bool is_last) {
  const bool is_raw = quote_ == gemma_quote;
  if (text[0] == '\\' && !is_raw) return read_escape(text, is_last);
  if (!text.starts_with(quote_) && quote_.starts_with(text) && !is_last) return {};
  if (text.starts_with(quote_)) {
    // Some templates escape no quotes, and so their models may not.
    const Match::Kind end = is_raw ? Match::Kind::whole : follows_string(text.substr(quote_.size()));
    if (end == Match::Kind::partial && !is_last && text.size() < most_bytes_ahead) return {};
    if (end != Match::Kind::none) {
      arguments_ += '"';
      return {.used = std::exchange(quote_, {}).size()};
    }
  }
  append_escaped(arguments_, text[0]);
  return {.used = 1};
}

Match::Kind LiteralReader::follows_string(std::string_view rest) const {
  static const std::array<Pattern, 5> in_literals{",", ":", "}", "]", ")"};
  static const std::array<Pattern, 6> in_calls{", {name}=", ",)", ")]", "), {name}(", ")<", ")`"};
  return has_keywords_ && closers_.size() == 1 ? starts_with_any(rest, in_calls)
                                               : starts_with_any(rest, in_literals);
}

CallReader::Step LiteralReader::read_escape(std::string_view text, bool is_last) {
  if (text.size() == 1 && !is_last) return {};
  const char kind = text.size() > 1 ? text[1] : '\0';
  if (kind == 'x' || kind == '\'') {
    arguments_ += kind == 'x' ? "\\u00" : "'";
  } else if (is_among(kind, "\"\\/bfnrtu")) {
    arguments_ += text.substr(0, 2);
  } else {
    arguments_ += "\\\\";  // As in Python, an unknown escape keeps its backslash.
    return {.used = 1};
  }
  return {.used = 2};
}

void LiteralReader::begin_value() { arguments_ += std::exchange(comma_, {}); }

void LiteralReader::end_word(char next) {
  if (word_.empty()) return;
  const std::size_t end = word_.find_last_not_of(" \n\r\t") + 1;
  const std::string word = word_.substr(0, end);
  const bool is_key = next == ':' || next == '=';
  begin_value();
  arguments_ += (is_key ? std::nullopt : scalar_as_json(word)).value_or(JsonText(word).text());
  arguments_ += std::exchange(word_, {}).substr(end);
}

std::string LiteralReader::finish() {
  arguments_ += comma_ + word_;
  return {};
}

std::optional<std::string> literal_as_json(std::string_view text) {
  while (!text.empty() && is_json_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_json_space(text.back())) text.remove_suffix(1);
  if (text.empty() || !is_among(text[0], "{[(")) return scalar_as_json(text);
  LiteralReader reader;
  for (CallReader::Step step; !text.empty() && step.status == CallReader::Status::reading;) {
    step = reader.read(text, true);
    text.remove_prefix(step.used);
  }
  std::string json = reader.take_arguments();
  return text.empty() && nlohmann::json::accept(json) ? std::optional(std::move(json)) : std::nullopt;
}

}  // namespace pestle::text
