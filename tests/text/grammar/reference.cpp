// The helpers that need the JSON library.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/utf8.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {

bool is_found(const std::string& pattern, const std::string& text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | PCRE2_DOLLAR_ENDONLY, &error, &offset, nullptr);
  if (code == nullptr) throw Error("PCRE2 refuses " + pattern);
  pcre2_match_data* match = pcre2_match_data_create_from_pattern(code, nullptr);
  const int result =
      pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, match, nullptr);
  pcre2_match_data_free(match);
  pcre2_code_free(code);
  return result > 0;
}

namespace {

bool has_type(const Json& value, const Json& type) {
  if (type == "integer") return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

struct Validator {
  const Json& root;

  bool passes(const Json& schema, const Json& value) const {
    if (schema.is_boolean()) return schema == true;
    for (auto keyword = schema.begin(); keyword != schema.end(); ++keyword) {
      if (!passes(schema, keyword.key(), *keyword, value)) return false;
    }
    return true;
  }

  bool passes(const Json& schema, const std::string& name, const Json& rule, const Json& value) const {
    const auto count = [&](const auto& test) { return std::count_if(rule.begin(), rule.end(), test); };
    const auto branch_passes = [&](const Json& branch) { return passes(branch, value); };
    if (name == "type") return count([&](const Json& type) { return has_type(value, type); }) > 0;
    if (name == "const") return value == rule;
    if (name == "enum") return count([&](const Json& option) { return value == option; }) > 0;
    if (name == "$ref") return passes(root.at(Json::json_pointer(rule.get<std::string>().substr(1))), value);
    if (name == "allOf") return count(branch_passes) == std::ssize(rule);
    if (name == "anyOf") return count(branch_passes) > 0;
    if (name == "oneOf") return count(branch_passes) == 1;
    if (name == "not") return !passes(rule, value);
    if (name == "if") return passes(schema.value(passes(rule, value) ? "then" : "else", Json(true)), value);
    if (value.is_number()) return number_passes(name, rule, value.get<double>());
    if (value.is_string()) return string_passes(name, rule, value.get<std::string>());
    if (value.is_array()) return array_passes(schema, name, rule, value);
    return !value.is_object() || object_passes(schema, name, rule, value);
  }

  static bool number_passes(const std::string& name, const Json& rule, double value) {
    if (name == "minimum") return value >= rule.get<double>();
    if (name == "maximum") return value <= rule.get<double>();
    if (name == "exclusiveMinimum") return value > rule.get<double>();
    if (name == "exclusiveMaximum") return value < rule.get<double>();
    return name != "multipleOf" || std::fmod(value, rule.get<double>()) == 0;
  }

  static bool string_passes(const std::string& name, const Json& rule, const std::string& value) {
    const auto length = std::ssize(value) - std::count_if(value.begin(), value.end(), utf8::is_continuation);
    if (name == "minLength") return length >= rule.get<int>();
    if (name == "maxLength") return length <= rule.get<int>();
    return name != "pattern" || is_found(rule.get<std::string>(), value);
  }

  bool array_passes(const Json& schema, const std::string& name, const Json& rule, const Json& value) const {
    if (name == "minItems") return std::ssize(value) >= rule.get<int>();
    if (name == "maxItems") return std::ssize(value) <= rule.get<int>();
    if (name == "uniqueItems" && rule == true) {
      const auto is_alone = [&](const Json& item) {
        return std::count(value.begin(), value.end(), item) == 1;
      };
      return std::all_of(value.begin(), value.end(), is_alone);
    }
    if (name == "contains") {
      const auto count =
          std::count_if(value.begin(), value.end(), [&](const Json& item) { return passes(rule, item); });
      return count >= schema.value("minContains", 1) && count <= schema.value("maxContains", count);
    }
    const std::size_t listed = schema.contains("prefixItems") ? schema["prefixItems"].size() : 0;
    for (std::size_t i = 0; i < value.size(); ++i) {
      if (name == (i < listed ? "prefixItems" : "items") && !passes(i < listed ? rule[i] : rule, value[i]))
        return false;
    }
    return true;
  }

  bool object_passes(const Json& schema, const std::string& name, const Json& rule, const Json& value) const {
    if (name == "minProperties") return std::ssize(value) >= rule.get<int>();
    if (name == "maxProperties") return std::ssize(value) <= rule.get<int>();
    if (name == "required") {
      return std::all_of(rule.begin(), rule.end(),
                         [&](const Json& key) { return value.contains(key.get<std::string>()); });
    }
    for (auto member = value.begin(); member != value.end(); ++member) {
      if (name.starts_with("dependen") && rule.contains(member.key())) {
        const Json& demand = rule[member.key()];
        if (!passes(demand.is_array() ? Json{{"required", demand}} : demand, value)) return false;
      }
      if (!member_passes(schema, name, member.key(), *member)) return false;
    }
    return true;
  }

  bool member_passes(const Json& schema, const std::string& name, const std::string& key,
                     const Json& member) const {
    const bool listed = schema.contains("properties") && schema["properties"].contains(key);
    if (name == "propertyNames") return passes(schema[name], key);
    if (name == "properties") return !listed || passes(schema[name][key], member);
    if (name != "patternProperties" && name != "additionalProperties") return true;
    const Json patterns = schema.value("patternProperties", Json::object());
    for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
      if (!is_found(pattern.key(), key)) continue;
      if (name == "additionalProperties") return true;
      if (!passes(*pattern, member)) return false;
    }
    return name == "patternProperties" || listed || passes(schema[name], member);
  }
};

/// In the branches, each `@` stands for a subschema.
struct KeywordPool {
  std::vector<std::string> leaves;
  std::vector<std::string> branches;
};

KeywordPool scalar_keywords() {
  return {
      {R"({"type": "string"})", R"({"type": "integer"})", R"({"type": ["number", "null"]})",
       R"({"type": ["boolean", "string", "array"]})", R"({"const": "ab"})", R"({"const": true})",
       R"({"enum": [1, 2.5, -3, "a", "é\n", null, [1, "b"], {"a": 1}]})", R"({"minLength": 2})",
       R"({"maxLength": 3})", R"({"pattern": "^[a-cé😀]+$"})", R"({"pattern": "^(ab)*\\d?$"})",
       R"({"pattern": "^[^a]"})", R"({"minimum": -2.5})", R"({"maximum": 107})", R"({"exclusiveMinimum": 1})",
       R"({"exclusiveMaximum": 2.5})", R"({"multipleOf": 3})", R"({"multipleOf": 0.25})"},
      {R"({"anyOf": [@, @]})", R"({"allOf": [@, @]})", R"({"oneOf": [@, @]})", R"({"not": @})",
       R"({"if": @, "then": @, "else": @})"}};
}

KeywordPool all_keywords() {
  KeywordPool pool = scalar_keywords();
  pool.leaves.insert(pool.leaves.end(), {R"({"type": "object"})", R"({"minItems": 2})", R"({"maxItems": 2})",
                                         R"({"required": ["a"]})", R"({"required": ["c", "b"]})",
                                         R"({"additionalProperties": false})", R"({"minProperties": 1})",
                                         R"({"maxProperties": 1})", R"({"propertyNames": {"maxLength": 1}})",
                                         R"({"dependentRequired": {"a": ["b"], "c": ["a"]}})",
                                         R"({"uniqueItems": true, "items": {"enum": [1, "a", null]}})"});
  pool.branches.insert(
      pool.branches.end(),
      {R"({"properties": {"a": @, "b": @}})",
       R"({"type": "object", "properties": {"b": @, "c": @}, "required": ["b"]})",
       R"({"additionalProperties": @})", R"({"patternProperties": {"^a": @, "[ab]$": @}})",
       R"({"dependentSchemas": {"b": @}})", R"({"type": "array", "items": @})", R"({"prefixItems": [@, @]})",
       R"({"contains": @})", R"({"contains": @, "maxContains": 1})", R"({"items": {"$ref": "#"}})",
       R"({"properties": {"a": {"$ref": "#"}}})"});
  return pool;
}

Json random_keywords(const KeywordPool& pool, Random& random, int depth) {
  Json schema = Json::object();
  for (auto keywords = random.between(1, 3); keywords > 0; --keywords) {
    const std::vector<std::string>& texts = depth > 0 && random.chance() ? pool.branches : pool.leaves;
    std::string text;
    for (const char byte : texts[random.between(0, std::ssize(texts) - 1)])
      text += byte == '@' ? random_keywords(pool, random, depth - 1).dump() : std::string(1, byte);
    schema.update(Json::parse(text));
  }
  return schema;
}

}  // namespace

text::Grammar compile(std::string_view schema, text::Notation notation) {
  text::GrammarBudget budget;
  return text::Grammar::json(parse_json(schema, "test"), "schema", budget, notation);
}

text::Grammar compile_loosely(std::string_view schema) {
  text::GrammarBudget budget;
  return text::Grammar::loose_json(parse_json(schema, "test"), "schema", budget);
}

std::optional<std::vector<text::Grammar::Member>> compile_members(std::string_view schema, bool is_loose) {
  text::GrammarBudget budget;
  return text::Grammar::members(parse_json(schema, "test"), "schema", budget, is_loose, "</p>");
}

bool validates(std::string_view schema, std::string_view text) {
  const Json root = Json::parse(schema);
  const Json value = Json::parse(text, nullptr, false);
  return !value.is_discarded() && Validator{root}.passes(root, value);
}

std::string random_schema(Random& random) { return random_keywords(all_keywords(), random, 3).dump(); }

std::string random_scalar_schema(Random& random) {
  return random_keywords(scalar_keywords(), random, 2).dump();
}

}  // namespace pestle::test
