// The keywords that rule values out, or that tie the parts of a value together.
#include <fmt/core.h>

#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

TEST(Keywords, NotOfScalars) {
  check_schemas(
      {{R"({"type": "string", "not": {"const": "ab"}})", {R"("")", R"("a")", R"("abc")"}, {R"("ab")", "1"}},
       {R"({"type": "string", "not": {"const": "é/"}})", {R"("é")"}, {R"("\u00e9/")", R"("é\/")"}},
       {R"({"not": {"enum": [0, 1.5, true, null]}})",
        {"-1", "0.5", "2", "false", R"("0")", "[]"},
        {"0", "-0", "0.0", "1.50", "15e-1", "1.50000000000000000001", "true", "null"}},
       {R"({"enum": ["a", "b", 1], "not": {"const": "a"}})", {R"("b")", "1"}, {R"("a")"}},
       {R"({"type": "number", "not": {"type": "integer"}})", {"0.5"}, {"1", "1.0", "1e0"}},
       {R"({"type": "integer", "not": {"multipleOf": 3}})", {"-4", "10"}, {"0", "-12"}},
       {R"({"type": "integer", "not": {"minimum": 2, "maximum": 4}})", {"1", "5"}, {"2", "4"}},
       {R"({"type": "string", "not": {"pattern": "^a", "maxLength": 2}})",
        {R"("b")", R"("abc")"},
        {R"("ab")"}},
       {R"({"not": {"not": {"const": 1}}})", {"1"}, {"2"}},
       {R"({"type": "integer", "not": {"oneOf": [{"minimum": 1}, {"maximum": 2}]}})",
        {"1", "2"},
        {"0", "3"}}});
}

TEST(Keywords, NotKeepsClearOfWhatValidatorsDisagreeOn) {
  check_schemas(
      {{R"({"type": "string", "not": {"pattern": "^\\d$"}})", {R"("a")"}, {R"("1")", R"("٣")", R"("1\n")"}},
       {R"({"type": "string", "not": {"format": "email"}})", {R"("a.b")"}, {R"("a@b.org")", R"("é@b")"}}},
      false);
}

TEST(Keywords, NotOfArraysAndObjects) {
  check_schemas(
      {{R"({"type": "array", "not": {"const": [1, 2]}})",
        {"[]", "[1]", "[1,3]", "[2,2]", "[1,2,3]"},
        {"[1,2]"}},
       {R"({"type": "array", "not": {"items": {"type": "null"}}})", {"[null,1,null]"}, {"[]", "[null]"}},
       {R"({"properties": {"a": {}, "b": {}}, "not": {"required": ["a", "b"]}})",
        {"{}", R"({"a":1})", R"({"b":1})"},
        {R"({"a":1,"b":1})"}},
       {R"({"type": "object", "not": {"const": {"a": 1}}})",
        {"{}", R"({"a":2})", R"({"a":1,"b":1})"},
        {R"({"a":1})", R"({"a":2,"a":1})"}},
       // The last value of a repeated key is the one that counts.
       {R"({"type": "object", "not": {"additionalProperties": {"type": "null"}}})",
        {R"({"a":null,"b":1})"},
        {"{}", R"({"a":1,"a":null})"}}});
}

TEST(Keywords, OneOfWithBranchesThatOverlap) {
  check_schemas(
      {{R"({"type": "integer", "oneOf": [{"minimum": 0, "maximum": 10}, {"minimum": 5, "maximum": 15}]})",
        {"0", "4", "11", "15"},
        {"-1", "5", "10", "16"}},
       {R"({"oneOf": [{"type": "integer"}, {"type": "null"}, {"type": "number"}]})",
        {"null", "1.5"},
        {"1", "1.0"}},
       {R"({"type": "integer", "oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]})",
        {"9", "10"},
        {"15", "0", "7"}},
       {R"({"oneOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}]})", {R"("a")", R"("c")"}, {R"("b")"}},
       {R"({"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]})",
        {R"({"a":1})", R"({"b":1})"},
        {"{}", R"({"a":1,"b":1})"}},
       {R"({"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]})",
        {R"({"k":1})", R"({"k":2})"},
        {"{}"}}});
}

TEST(Keywords, Conditions) {
  check_schemas(
      {{R"({"type": "integer", "if": {"minimum": 10}, "then": {"multipleOf": 10}, "else": {"minimum": 8}})",
        {"8", "20"},
        {"7", "11"}},
       {R"({"properties": {"k": {"enum": [1, 2]}, "a": {}}, "required": ["k"],
            "if": {"properties": {"k": {"const": 1}}}, "then": {"required": ["a"]}})",
        {R"({"k":1,"a":0})", R"({"k":2})"},
        {R"({"k":1})"}},
       {R"({"if": false, "type": "null"})", {"null"}, {"1"}}});
}

TEST(Keywords, ManyConditionsOnOnePropertyDoNotMultiply) {
  std::string conditions;
  for (int i = 0; i < 30; ++i) {
    conditions += fmt::format(
        R"({{"if": {{"properties": {{"k": {{"const": {0}}}}}}}, "then": {{"properties": {{"v": {{"const": "{0}"}}}}}}}},)",
        i);
  }
  check_schemas(
      {{R"({"properties": {"k": {"type": "integer"}, "v": {}}, "required": ["k", "v"], "allOf": [)" +
            conditions + "{}]}",
        {R"({"k":17,"v":"17"})", R"({"k":30,"v":null})"},
        {R"({"k":17,"v":"18"})"}}});
}

TEST(Keywords, Dependencies) {
  check_schemas(
      {{R"({"properties": {"a": {}, "b": {}, "c": {}}, "dependentRequired": {"a": ["c"], "c": ["b"]}})",
        {"{}", R"({"b":1})", R"({"b":1,"c":1})", R"({"a":1,"b":1,"c":1})"},
        {R"({"a":1})", R"({"c":1})", R"({"a":1,"c":1})", R"({"a":1,"b":1})", "1"}},
       {R"({"type": "object", "dependentRequired": {"a": ["b"]}})",
        {R"({"x":1})", R"({"b":1,"a":1})"},
        {R"({"a":1})", R"({"x":1,"a":1})"}},
       {R"({"properties": {"a": {}}, "dependentRequired": {"a": ["b"]}, "additionalProperties": false})",
        {"{}"},
        {R"({"a":1})", R"({"a":1,"b":1})"}},
       {R"({"properties": {"a": {}, "b": {}}, "dependentSchemas": {"a": {"properties": {"b": {"const": 1}}}}})",
        {R"({"b":2})", R"({"a":0,"b":1})"},
        {R"({"a":0,"b":2})"}},
       {R"({"properties": {"a": {}, "b": {}}, "dependencies": {"a": ["b"], "b": {"required": ["a"]}}})",
        {"{}", R"({"a":1,"b":1})"},
        {R"({"a":1})", R"({"b":1})"}}});
}

TEST(Keywords, PatternProperties) {
  check_schemas(
      {{R"({"type": "object", "patternProperties": {"^x_[a-z]+$": {"type": "integer"}}})",
        {"{}", R"({"x_a":1,"x_bc":2})"},
        {R"({"x_a":null})", R"({"y":1})"}},
       {R"({"patternProperties": {"a": {"minimum": 2}, "b": {"type": "integer", "maximum": 3}},
            "properties": {"ab": {"multipleOf": 2}}, "additionalProperties": {"type": "null"}})",
        {R"({"ab":2,"a":9,"b":0,"ba":3,"c":null})"},
        {R"({"ab":3})", R"({"ab":4})", R"({"ba":4})", R"({"ba":1})", R"({"b":null})", R"({"c":1})"}},
       {R"({"type": "object", "patternProperties": {"^_": false}, "additionalProperties": true})",
        {R"({"a_":1})"},
        {R"({"_a":1})"}},
       {R"({"allOf": [{"patternProperties": {"^a": {}}, "additionalProperties": false},
                      {"patternProperties": {"z$": {}}, "additionalProperties": false}]})",
        {R"({"az":1})"},
        {R"({"a":1})", R"({"z":1})"}}});
}

TEST(Keywords, CountsOfProperties) {
  check_schemas({{R"({"properties": {"a": {}, "b": {}, "c": {}}, "minProperties": 2, "maxProperties": 2})",
                  {R"({"a":1,"c":1})", R"({"b":1,"c":1})"},
                  {R"({"b":1})", R"({"a":1,"b":1,"c":1})"}},
                 {R"({"properties": {"a": {}}, "minProperties": 2})",
                  {R"({"a":1,"x":1})"},
                  {R"({"a":1})", R"({"x":1,"x":1})"}}});
}

TEST(Keywords, UniqueItemsOfFewValues) {
  check_schemas({{R"({"type": "array", "uniqueItems": true, "items": {"enum": ["a", "ab", 1, 1.0, 10]}})",
                  {"[]", R"([10, "ab", 1, "a"])"},
                  {R"(["a","a"])", "[1,10,1]", "[1,1.0]", "[1,]", "[2]"}},
                 {R"({"type": "array", "uniqueItems": true, "minItems": 2, "maxItems": 3,
            "items": {"type": ["integer", "boolean"], "minimum": 1, "maximum": 1000}})",
                  {"[1,true]", "[1000,false,100]"},
                  {"[1]", "[1,2,3,4]", "[true,1,true]", "[0,1]"}},
                 {R"({"type": "array", "uniqueItems": true, "maxItems": 1})", {R"(["any"])"}, {"[1,2]"}},
                 {R"({"type": "array", "items": {"uniqueItems": true, "items": {"enum": [1, 2]}}})",
                  {"[[1,2],[2,1],[1]]"},
                  {"[[1,2],[2,2]]"}}});
}

TEST(Keywords, UniqueItemsAgreeWithCounting) {
  const std::string schema =
      R"({"type": "array", "uniqueItems": true, "minItems": 2, "maxItems": 3, "items": {"enum": [1, 2, 10, 12]}})";
  const text::Grammar grammar = compile(schema);
  for (const std::string& items : all_texts({",1", ",2", ",10", ",12"}, 4)) {
    const std::string array = "[" + items.substr(items.empty() ? 0 : 1) + "]";
    EXPECT_EQ(accepts(grammar, array), validates(schema, array)) << array;
  }
}

TEST(Keywords, UniqueItemsWhereEachValueIsAToken) {
  std::vector<text::TokenTable::Token> tokens;
  tokens.reserve(1000);
  for (int number = 0; number < 1000; ++number) tokens.push_back({std::to_string(number)});
  tokens.insert(tokens.end(), {{"["}, {","}, {"]"}, {" "}, {":"}, {"<end>", true}});
  const auto filter =
      compile(
          R"({"type": "array", "uniqueItems": true, "items": {"type": "integer", "minimum": 0, "maximum": 999}})")
          .filter(std::make_shared<const text::TokenTable>(std::move(tokens), std::vector<TokenId>{1005}));
  for (const TokenId id : {1000, 345, 1001}) {
    ASSERT_TRUE(allows(filter->allowed(), id));
    filter->accept(id);
  }
  for (TokenId id = 0; id < 1000; ++id) EXPECT_EQ(allows(filter->allowed(), id), id != 345) << id;
}

TEST(Keywords, Contains) {
  check_schemas(
      {{R"({"type": "array", "contains": {"const": 1}})", {"[1]", "[2,1,1,3]"}, {"[]", "[2]"}},
       {R"({"type": "array", "contains": {"type": "null"}, "minContains": 2, "maxContains": 2, "maxItems": 3})",
        {"[null,null]", "[null,1,null]"},
        {"[null,1]", "[null,null,null]", "[null,null,1,1]"}}});
}

TEST(Keywords, RandomSchemasAllowJustTheValidScalars) {
  const std::vector<std::string> values{"null", "true", "false", "-3",     "0",       "1",
                                        "2.5",  "108",  R"("")", R"("a")", R"("ab")", R"("bcé1")"};
  Random random(6);
  int valid = 0;
  for (int round = 0; round < 400; ++round) {
    // The constant keeps the schema from being empty.
    const std::string schema =
        fmt::format(R"({{"anyOf": [{}, {{"const": 7}}]}})", random_scalar_schema(random));
    const text::Grammar grammar = compile(schema);
    for (const std::string& value : values) {
      valid += validates(schema, value) ? 1 : 0;
      ASSERT_EQ(accepts(grammar, value), validates(schema, value)) << value << " for " << schema;
    }
  }
  EXPECT_GT(valid, 1000);
}

}  // namespace
}  // namespace pestle::test
