#include "text/tokenizer/field.hpp"

#include <simdjson.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/file.hpp"
#include "formats/json.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

namespace dom = simdjson::dom;

constexpr std::size_t max_steps = 64;

struct Document {
  std::string origin;
  dom::document values;
};

std::optional<dom::element> find_member(dom::object object, std::string_view key) {
  dom::element member;
  if (object.at_key(key).get(member) != simdjson::SUCCESS || member.is_null()) return std::nullopt;
  return member;
}

std::optional<TokenId> to_id(dom::element value) {
  std::uint64_t id = 0;
  if (value.get(id) != simdjson::SUCCESS || id > max_token_id) return std::nullopt;
  return static_cast<TokenId>(id);
}

std::optional<std::pair<std::string_view, std::string_view>> to_merge(dom::element value) {
  std::string_view left;
  if (value.get(left) == simdjson::SUCCESS) return split_merge(left);
  std::string_view right;
  dom::array pair;
  const bool valid = value.get(pair) == simdjson::SUCCESS && pair.size() == 2 &&
                     pair.at(0).get(left) == simdjson::SUCCESS && pair.at(1).get(right) == simdjson::SUCCESS;
  return valid ? std::optional(std::pair(left, right)) : std::nullopt;
}

}  // namespace

struct Field::Node {
  std::shared_ptr<const Document> document;
  dom::element value;
  std::string path;

  Field member(std::string_view key, dom::element child) const {
    return Field({document, child, fmt::format("{}{}{}", path, path.empty() ? "" : ".", key)});
  }
  Field item(std::size_t index, dom::element child) const {
    return Field({document, child, fmt::format("{}[{}]", path, index)});
  }

  template <class Type>
  Type as(std::string_view description) const {
    Type result{};
    if (value.get(result) != simdjson::SUCCESS) Field(*this).reject(fmt::format("must be {}", description));
    return result;
  }
  dom::object object() const { return as<dom::object>("an object"); }
  dom::array array() const { return as<dom::array>("a list"); }
};

Field::Field(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Field Field::read(const std::filesystem::path& path) {
  std::error_code unknown_size;
  const std::uintmax_t size = std::filesystem::file_size(path, unknown_size);
  if (!unknown_size && size > max_tokenizer_file_bytes) {
    fail("{}: {} bytes is more than the {} that a tokenizer file may have", path.string(), size,
         max_tokenizer_file_bytes);
  }
  const auto document = std::make_shared<Document>(Document{path.string(), {}});
  simdjson::padded_string bytes;
  dom::parser parser;
  dom::element root;
  if (!unknown_size && simdjson::padded_string::load(path.string()).get(bytes) == simdjson::SUCCESS &&
      parser.parse_into_document(document->values, bytes).get(root) == simdjson::SUCCESS) {
    return Field({document, root, {}});
  }
  // The slower reader takes byte-order marks and Python's numbers, and says best what else is wrong.
  return parse(read_json_file(path).dump(), path.string());
}

Field Field::parse(std::string_view json, std::string origin) {
  const auto document = std::make_shared<Document>(Document{std::move(origin), {}});
  dom::parser parser;
  dom::element root;
  if (const auto error = parser.parse_into_document(document->values, json.data(), json.size()).get(root)) {
    fail("{}: {}", document->origin, simdjson::error_message(error));
  }
  return Field({document, root, {}});
}

bool Field::is_string() const { return node_->value.is_string(); }
bool Field::is_object() const { return node_->value.is_object(); }
bool Field::is_list() const { return node_->value.is_array(); }
std::string Field::json() const { return simdjson::minify(node_->value); }
std::string_view Field::string() const { return node_->as<std::string_view>("a string"); }
double Field::number() const { return node_->as<double>("a number"); }
std::size_t Field::count() const { return node_->as<std::uint64_t>("a whole number, 0 or more"); }

bool Field::is_null(std::string_view key) const {
  dom::element member;
  return node_->object().at_key(key).get(member) == simdjson::SUCCESS && member.is_null();
}

std::string_view Field::character() const {
  const std::string_view text = string();
  if (text.empty() || unicode::next_offset(text, 0) != text.size()) reject("must be one character");
  return text;
}

TokenId Field::id() const {
  const std::optional<TokenId> id = to_id(node_->value);
  if (!id) reject(fmt::format("must be a token id from 0 to {}", max_token_id));
  return *id;
}

std::size_t Field::size() const {
  // simdjson stops counting here.
  const std::size_t size = is_object() ? node_->object().size() : node_->array().size();
  if (size >= max_token_id) reject(fmt::format("must have fewer than {} entries", max_token_id));
  return size;
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  for (const dom::element item : node_->array()) fields.push_back(node_->item(fields.size(), item));
  return fields;
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  std::vector<std::pair<std::string_view, Field>> fields;
  for (const auto [key, value] : node_->object()) fields.emplace_back(key, node_->member(key, value));
  return fields;
}

std::optional<Field> Field::find(std::string_view key) const {
  const std::optional<dom::element> member = find_member(node_->object(), key);
  return member ? std::optional(node_->member(key, *member)) : std::nullopt;
}

Field Field::operator[](std::string_view key) const {
  const std::optional<Field> member = find(key);
  if (!member) reject(fmt::format("\"{}\" is missing", key));
  return *member;
}

bool Field::flag(std::string_view key, bool fallback) const {
  const std::optional<dom::element> member = find_member(node_->object(), key);
  bool value = fallback;
  if (member && member->get(value) != simdjson::SUCCESS) (*this)[key].reject("must be true or false");
  return value;
}

std::string_view Field::string(std::string_view key, std::string_view fallback) const {
  const std::optional<Field> member = find(key);
  return member ? member->string() : fallback;
}

void Field::for_each_token(const std::function<void(std::string_view, TokenId)>& visit) const {
  for (const auto [token, value] : node_->object()) {
    const std::optional<TokenId> id = to_id(value);
    visit(token, id ? *id : node_->member(token, value).id());
  }
}

void Field::for_each_scored_token(const std::function<void(std::string_view, double)>& visit) const {
  std::size_t index = 0;
  for (const dom::element item : node_->array()) {
    dom::array pair;
    std::string_view token;
    double score = 0;
    const bool valid = item.get(pair) == simdjson::SUCCESS && pair.size() == 2 &&
                       pair.at(0).get(token) == simdjson::SUCCESS &&
                       pair.at(1).get(score) == simdjson::SUCCESS;
    if (!valid) node_->item(index, item).reject(R"(must be a token and its score, as ["a", -1.5])");
    visit(token, score);
    ++index;
  }
}

void Field::for_each_merge(const std::function<void(std::string_view, std::string_view)>& visit) const {
  std::size_t index = 0;
  for (const dom::element item : node_->array()) {
    if (const auto merge = to_merge(item)) {
      visit(merge->first, merge->second);
    } else {
      node_->item(index, item).reject(R"(must be two tokens, as "a b" or ["a", "b"])");
    }
    ++index;
  }
}

std::string Field::place() const {
  const std::string& origin = node_->document->origin;
  return node_->path.empty() ? origin : fmt::format("{}: {}", origin, node_->path);
}

void Field::reject(std::string_view problem) const { fail("{}: {}", place(), problem); }

void Field::reject_kind(std::string_view supported) const {
  reject(fmt::format("\"{}\" is not supported; Pestle supports {}", string(), supported));
}

std::optional<std::pair<std::string_view, std::string_view>> split_merge(std::string_view line) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) return std::nullopt;
  return std::pair(line.substr(0, space), line.substr(space + 1));
}

std::vector<Field> steps_of(const std::optional<Field>& component, std::string_view key) {
  if (!component) return {};
  if ((*component)["type"].string() != "Sequence") return {*component};
  std::vector<Field> steps;
  for (const Field& item : (*component)[key].items()) {
    for (Field& step : steps_of(item, key)) steps.push_back(std::move(step));
    if (steps.size() > max_steps) component->reject(fmt::format("has more than {} steps", max_steps));
  }
  return steps;
}

}  // namespace pestle::text
