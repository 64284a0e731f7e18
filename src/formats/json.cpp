#include "formats/json.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/utf8.hpp"
#include "formats/json_checks.hpp"

namespace pestle {
namespace {

struct Source {
  std::string_view text;
  std::string_view origin;

  [[noreturn]] void reject(std::size_t offset, std::string_view problem) const {
    const std::string_view before = text.substr(0, offset);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto column = std::ranges::count_if(line, [](char byte) { return !utf8::is_continuation(byte); });
    fail("{}: invalid JSON at line {}, column {}: {}", origin, std::ranges::count(before, '\n') + 1,
         column + 1, problem);
  }
};

/// One of Python's words for a number that JSON cannot write.
struct NonFinite {
  std::string_view word;
  double value;
  std::size_t offset = 0;
};

constexpr std::array<NonFinite, 3> non_finite_words{{
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()},
}};

/// The parser is shown an empty string in place of each word, so they are keyed by the count of strings
/// before.
using NonFinites = std::map<std::size_t, NonFinite>;

/// Finds Python's words, and refuses what the parser would let through: deep nesting, and NUL as an end mark.
NonFinites scan(const Source& source) {
  const std::string_view text = source.text;
  NonFinites found;
  std::size_t strings = 0;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    switch (text[i]) {
      case '"':
        ++strings;
        for (++i; i < text.size() && text[i] != '"'; ++i) i += static_cast<std::size_t>(text[i] == '\\');
        break;
      case '[':
      case '{':
        if (++depth > max_json_depth) {
          source.reject(i, fmt::format("nested deeper than the limit of {} levels", max_json_depth));
        }
        break;
      case ']':
      case '}': depth -= static_cast<std::size_t>(depth > 0); break;
      case '\0': source.reject(i, "unexpected NUL byte; save the text as UTF-8");
      case 'N':
      case 'I':
      case '-':
        for (const NonFinite& known : non_finite_words) {
          if (!text.substr(i).starts_with(known.word)) continue;
          found[strings++] = {known.word, known.value, i};
          i += known.word.size() - 1;
          break;
        }
        break;
      default: break;
    }
  }
  return found;
}

/// The cause in one of the parser's messages, without its error code, its position or the input that it
/// quotes.
/// `rest` is the input from the fault on.
std::string cause_of(std::string_view message, std::string_view rest) {
  const std::size_t dash = message.find(" - ");
  message.remove_prefix(dash != std::string_view::npos ? dash + 3 : message.find("] ") + 2);
  message = message.substr(0, std::min(message.find("; last read"), message.find(" parsing '")));
  if (message != "invalid literal") return std::string(message);
  if (rest.empty()) return "unexpected end of input";
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with('#'))
    return "JSON has no comments";
  if (rest.starts_with('\'')) return "strings need double quotes";
  if (rest[0] <= ' ' || rest[0] > '~') return "unexpected character";
  return fmt::format("unexpected '{}'", rest[0]);
}

/// Builds the value from the parser's events. The library's own builder searches an ordered object for each
/// key.
class Builder {
 public:
  Builder(const Source& source, const NonFinites& non_finites) : source_(source), non_finites_(non_finites) {}

  Json take_result() { return std::move(open_.front().values.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }

  bool string(std::string& value) {
    const auto found = non_finites_.find(strings_++);
    return found == non_finites_.end() ? add(std::move(value)) : add(found->second.value);
  }

  bool key(std::string& name) {
    const auto found = non_finites_.find(strings_++);
    if (found != non_finites_.end()) source_.reject(found->second.offset, "a key needs double quotes");
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool start_array(std::size_t /*size*/) { return open(); }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool end_array() { return add(close().values); }

  bool end_object() {
    Container container = close();
    Json::object_t members;
    members.reserve(container.keys.size());
    std::map<std::string_view, Json*> seen;
    for (std::size_t i = 0; i < container.keys.size(); ++i) {
      Json*& slot = seen[container.keys[i]];
      if (slot == nullptr) slot = &members.emplace_back(container.keys[i], nullptr).second;
      *slot = std::move(container.values[i]);
    }
    return add(std::move(members));
  }

  bool parse_error(std::size_t bytes_read, const std::string& /*token*/, const Json::exception& error) {
    const std::size_t offset = std::min(bytes_read - 1, source_.text.size());
    source_.reject(offset, cause_of(error.what(), source_.text.substr(offset)));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  const Source& source_;
  const NonFinites& non_finites_;
  std::size_t strings_ = 0;
  std::vector<Container> open_{1};  // The first holds the result.
};

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  if (text.size() > max_json_bytes) {
    fail("{}: {} bytes is over the limit of {} bytes", origin, text.size(), max_json_bytes);
  }
  const Source source{text, origin};
  const NonFinites non_finites = scan(source);
  std::string standard(non_finites.empty() ? "" : text);
  for (const auto& [place, number] : non_finites) {
    standard.replace(number.offset, number.word.size(), fmt::format("{:<{}}", R"("")", number.word.size()));
  }
  Builder builder(source, non_finites);
  Json::sax_parse(non_finites.empty() ? text : std::string_view(standard), &builder);
  return builder.take_result();
}

std::string read_json_text(const std::filesystem::path& path) {
  std::string text = read_text_file(path, max_json_bytes);
  // The largest tokenizers have half as many.
  check_json_text(text, path.string(), std::size_t{1} << 22);
  return text;
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_json_text(path), path.string());
}

}  // namespace pestle
