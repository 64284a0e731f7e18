#include <fmt/core.h>

#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

using testing::HasSubstr;

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(Schema, AnyValueIsJsonWithBoundedSpacesAndDigits) {
  check_schemas(
      {{"{}",
        {"null", " true", "-0.5e+10", R"({"a": [1, {"b":null}],"": "x"})", "[[],{}]", "18446744073709551615"},
        {"", "  1", "1 ", "[1,  2]", "[1,\n2]", "[1,]", "{,}", R"({"a"})", "01", "1.", ".5", "+1", "1e100",
         "NaN", repeated("1", 21), "0." + repeated("1", 21)}},
       {"true", {"1"}, {"tru"}},
       {R"({"type": ["integer", "null"]})", {"null", "-12", "0"}, {"1.5", "1e2", "true", "-"}}});
}

TEST(Schema, StringsAreValidUnicode) {
  check_schemas(
      {{R"({"type": "string"})",
        {R"("")", R"("é日本😀")", R"("\"\\\/\b\f\n\r\t")", R"("\u00e9\u0000\uD83D\ude00")",
         "\"\xf4\x8f\xbf\xbf\x7f\"", R"("<call>")"},
        {"\"\n\"", "\"\x1f\"", R"("\x")", R"("\u12")", R"("\u0041")", R"("\ud83d")", R"("\ude00")",
         R"("\ud83d\u0041")", R"("\ud83d\ud83d")", "\"\xc3\"", "\"\xc0\x80\"", "\"\xe0\x9f\xbf\"",
         "\"\xed\xa0\x80\"", "\"\xf0\x8f\xbf\xbf\"", "\"\xf4\x90\x80\x80\"", "\"\x80\""}},
       {R"({"type": "string", "minLength": 2, "maxLength": 3})",
        {R"("ab")", R"("😀é\n")", R"("\ud83d\ude00\ud83d\ude00a")"},
        {R"("é")", R"("\ud83d\ude00")", R"("abcd")", R"("abcé")"}},
       {R"({"type": "string", "maxLength": 0})", {R"("")"}, {R"("a")"}},
       {R"({"type": "string", "maxLength": 9007199254740991})", {'"' + repeated("a", 70) + '"'}, {}}},
      false);
}

TEST(Schema, Patterns) {
  const auto of = [](std::string_view pattern) {
    return fmt::format(R"({{"type": "string", "pattern": "{}"}})", pattern);
  };
  check_schemas(
      {{of("b+c"), {R"("abbcd")", R"("\nbc")"}, {R"("ac")"}},
       {of(R"(\\Aa\\z)"), {R"("a")"}, {R"("ab")", R"("ba")"}},
       {of("^a|b$"), {R"("ax")", R"("xb")"}, {R"("xa")", R"("bx")"}},
       {of(R"(^(?:\\d{2,3}-)+?[^a-z\\s]\\.$)"),
        {R"("12-345-É.")"},
        {R"("1-A.")", R"("12-a.")", R"("12- .")"}},
       {of(R"(^(?<n>[\\]\"\\x41-]|\\n){2}$)"), {R"("]\"")", R"("A\u000a")", R"("--")"}, {R"("B-")"}},
       {of(R"(^\\p{Lu}.😀$)"),
        {R"("Éa😀")", R"("A日\ud83d\ude00")"},
        {R"("éa😀")", R"("A\n😀")", R"("Aa😁")"}},
       {of("^(a*)*{x}$"), {R"("aa{x}")"}, {R"("aa")"}},
       {of(R"(^(?!\\.)(?!.*\\.\\.)(?=.*b)[ab.]+$)"), {R"("a.b.")"}, {R"(".b")", R"("b..a")", R"("a.a")"}},
       {of(R"(^(?:(?!ab)[a-c])+$|^x(?=\\d))"), {R"("acb")", R"("x1y")"}, {R"("cab")", R"("xy")"}},
       {R"({"type": "string", "pattern": "^(abc)+$", "minLength": 4, "maxLength": 8})",
        {R"("abcabc")"},
        {R"("abc")", R"("abcabcabc")"}}});
  // To Python and Rust, "é" is part of a word and "٣" a digit.
  check_schemas({{of(R"(^\\W\\D$)"), {R"("-a")"}, {R"("éa")", R"("-٣")"}},
                 {of(R"(^\\u00e9\\ud83d\\ude00\\u{1F600}$)"), {R"("é😀😀")"}, {R"("é😀")"}}},
                false);
}

TEST(Schema, Formats) {
  const auto of = [](std::string_view name, std::vector<std::string> good, std::vector<std::string> bad) {
    for (std::string& text : good) text = fmt::format(R"("{}")", text);
    for (std::string& text : bad) text = fmt::format(R"("{}")", text);
    return SchemaCase{fmt::format(R"({{"type": "string", "format": "{}"}})", name), good, bad};
  };
  check_schemas(
      {of("date", {"2024-02-29", "2000-02-29", "1999-12-31"},
          {"2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"}),
       of("time", {"23:59:59Z", "08:30:00.25+05:30"}, {"24:00:00Z", "08:30:00"}),
       of("date-time", {"2024-01-31T08:30:00Z"}, {"2024-01-31", "2024-01-31 08:30:00Z"}),
       of("duration", {"P1Y2M3DT4H5M6S", "PT90M", "P2W"}, {"P", "PT", "P1S"}),
       of("email", {"first.last+tag@mail.example.org"}, {"a..b@example.org", "a@b", "@example.org"}),
       of("hostname", {"localhost", "a-1.example.org"}, {"-a.org", "a..org"}),
       of("ipv4", {"192.0.2.255"}, {"192.0.2.256", "01.0.0.0", "1.2.3"}),
       of("ipv4interface", {"192.0.2.7/24", "192.0.2.7/0"}, {"192.0.2.7/33", "192.0.2.7/"}),
       of("ipv4network", {"192.0.2.0/24", "192.0.2.192/26", "192.0.2.7/32", "0.0.0.0/0"},
          {"192.0.2.7/24", "192.0.2.32/26", "192.0.2.0/22", "192.0.2.0/33"}),
       of("ipv6", {"::", "2001:db8::1", "1:2:3:4:5:6:7:8"}, {"1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8"}),
       of("uuid", {"123e4567-e89b-12d3-a456-426614174000"}, {"123e4567e89b12d3a456426614174000"}),
       of("uri", {"https://example.org:8080/a%20b?q=1#top", "urn:isbn:1"}, {"example.org", "http://a b"}),
       of("uri-reference", {"../a?b", "https://example.org"}, {"a b"}),
       of("json-pointer", {"", "/a~1b/0"}, {"a", "/~2"}),
       of("base64", {"YQ==", "YWJj"}, {"YQ="}),
       of("relative-json-pointer", {"0#", "1/a"}, {"/a", "01"}),
       of("uri-template", {"/a/{b}{?c,d*}"}, {"{a", "a b"}),
       of("regex", {"^(a|[0-9]+){2,}$"}, {"(a", "a**", "[b-a]"}),
       of("colour", {"any thing"}, {}),
       of("password", {"any thing"}, {}),
       {R"({"type": "integer", "format": "int64"})", {"1"}, {}},
       {R"({"type": "string", "format": "cuid", "pattern": "^c"})", {R"("c1")"}, {R"("d1")"}}});
}

TEST(Schema, NumberBounds) {
  check_schemas(
      {{R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})",
        {"0.5", "0.00000000000000000001", "0.9999999999999999"},
        {"0", "0.0", "-0", "1", "1.0", "0.99999999999999999999", "5e-1"}},
       {R"({"type": "number", "minimum": 1e-30, "maximum": 2e-30})",
        {"0." + repeated("0", 29) + "15"},
        {"0"}},
       {R"({"type": "integer", "minimum": 1e30})", {"2" + repeated("0", 30)}, {repeated("9", 30)}},
       {R"({"type": "number", "maximum": 1.7976931348623157e308})", {"-1.5", "1000"}, {repeated("1", 30)}},
       {R"({"type": "number", "multipleOf": 0.25, "minimum": -1})", {"-0.75", "3", "2.5"}, {"0.3", "-1.25"}},
       {R"({"type": "integer", "allOf": [{"multipleOf": 4}, {"multipleOf": 1.5}]})",
        {"-12", "0"},
        {"8", "6"}}});
  check_schemas(
      {{R"({"type": "integer", "exclusiveMinimum": 9007199254740992, "maximum": 18446744073709551615})",
        {"9007199254740993", "18446744073709551615"},
        {"9007199254740992", "18446744073709551616"}},
       {R"({"type": "integer", "minimum": 1, "exclusiveMinimum": true, "maximum": 2})", {"2"}, {"1"}},
       {R"({"type": "number", "multipleOf": 0.01})", {"19.99"}, {"0.001"}},
       {R"({"type": "integer", "multipleOf": 1000})", {"25000"}, {"2500"}}},
      false);
}

TEST(Schema, NumberBoundsAgreeWithArithmetic) {
  Random random(2);
  const auto random_number = [&] {
    const auto hundredths = random.between(-150, 150) * (random.chance() ? 1 : random.chance() ? 10 : 100);
    return fmt::format("{}", static_cast<double>(hundredths) / 100);
  };
  for (int round = 0; round < 60; ++round) {
    std::string low = random_number();
    std::string high = random_number();
    if (std::stod(low) > std::stod(high)) std::swap(low, high);
    const bool integers = random.chance() && std::stod(high) - std::stod(low) > 1;
    const bool open = low != high;
    const std::string schema =
        fmt::format(R"({{"type": "{}", "{}": {}, "{}": {}}})", integers ? "integer" : "number",
                    open && random.chance() ? "exclusiveMinimum" : "minimum", low,
                    open && random.chance() ? "exclusiveMaximum" : "maximum", high);
    const text::Grammar grammar = compile(schema);
    for (int i = 0; i < 30; ++i) {
      const std::string number = i == 0 ? low : i == 1 ? high : random_number();
      EXPECT_EQ(accepts(grammar, number), validates(schema, number)) << number << " for " << schema;
    }
  }
}

TEST(Schema, Arrays) {
  check_schemas(
      {{R"({"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 3})",
        {"[1,2]", "[1, 2, 3]"},
        {"[]", "[1]", "[1,2,3,4]", R"([1,"a"])"}},
       {R"({"type": "array", "prefixItems": [{"const": 1}, {"type": "null"}], "items": {"type": "boolean"}})",
        {"[]", "[1]", "[1,null,true,false]"},
        {"[null]", "[1,true]", "[1,null,1]"}},
       {R"({"type": "array", "prefixItems": [{}, {}, {}], "minItems": 2, "maxItems": 2})",
        {"[1,2]"},
        {"[1]", "[1,2,3]"}},
       {R"({"type": "array", "items": false, "uniqueItems": false})", {"[]"}, {"[1]"}}});
  check_schemas(
      {{R"({"type": "array", "items": [{"const": 1}], "additionalItems": false})", {"[1]"}, {"[1,1]", "[2]"}},
       {R"({"type": "array", "maxItems": 9007199254740991})", {"[1,2]"}, {}}},
      false);
}

TEST(Schema, Objects) {
  check_schemas(
      {{R"({"properties": {"a": {"type": "integer"}, "b": {}, "c\"é": {}}, "required": ["b"]})",
        {R"({"b":1})", R"({"a": 1, "b": 2, "c\"é": 3})"},
        {"{}", R"({"a":1})", R"({"b":1,"a":1})", R"({"b":1,"b":1})", R"({"b":1,"x":1})", R"({"b":1,})", "1"}},
       {R"({"properties": {"é": {}}, "additionalProperties": true})",
        {R"({"é":1,"\u00e8":2})"},
        {R"({"é":1,"\u00e9":2})"}},
       {R"({"properties": {"a": {"type": "integer"}}, "additionalProperties": {"type": "null"}})",
        {"{}", R"({"a":1,"ab":null,"":null})", R"({"b":null})"},
        {R"({"a":null})", R"({"a":1,"a":null})", R"({"b":1})"}},
       {R"({"type": "object", "required": ["a"]})", {R"({"a":1,"b":2})"}, {R"({"b":2})"}},
       {R"({"type": "object", "properties": {}})", {"{}"}, {R"({"a":1})"}},
       {R"({"properties": {"a": false, "type": {"const": 1}}})", {R"({"type":1})"}, {R"({"a":1})"}},
       {R"({"type": "object", "propertyNames": {"enum": ["a", "b"]}})",
        {R"({"a":1,"b":2})"},
        {R"({"c":1})", R"({"a":1,"a":1})"}},
       {R"({"type": "object", "propertyNames": {"pattern": "^x"}, "minProperties": 1, "maxProperties": 2})",
        {R"({"x1":1,"x2":2})"},
        {"{}", R"({"y":1})", R"({"x1":1,"x2":2,"x3":3})"}}});
}

TEST(Schema, Constants) {
  check_schemas(
      {{R"({"enum": ["a", "ab", 1, 12, 0.5, null, true, [1, {"b": []}], "\n\u0001é"]})",
        {R"("a")", R"("ab")", "1", "12", "0.5", "null", "true", R"([1, {"b": []}])", R"("\n\u0001é")"},
        {R"("b")", "2", "false", "[1]", R"([1,{"b":[],"c":1}])"}},
       {R"({"enum": ["a", "bc", 1.0, 2.5, 7], "type": ["integer", "string"], "minLength": 2, "maximum": 5})",
        {R"("bc")", "1"},
        {R"("a")", "2.5", "7"}},
       {R"({"enum": [{"a": 1}, {"a": "x"}], "properties": {"a": {"type": "string"}}})",
        {R"({"a":"x"})"},
        {R"({"a":1})"}}});
}

TEST(Schema, Combinations) {
  check_schemas(
      {{R"({"anyOf": [{"type": "string", "maxLength": 1}, {"const": "long"}, false]})",
        {R"("l")", R"("long")"},
        {R"("lo")"}},
       {R"({"allOf": [{"properties": {"a": {"minimum": 1}}}, {"properties": {"a": {"type": "integer"}, "b": {}}}],
              "required": ["a"]})",
        {R"({"a":1,"b":2})"},
        {R"({"a":0})", R"({"a":1.5})", R"({"b":2})"}},
       {R"({"allOf": [{"properties": {"a": {}}, "additionalProperties": false}, {"properties": {"b": {}}}]})",
        {R"({"a":1})"},
        {R"({"b":1})"}},
       {R"({"oneOf": [{"type": "integer", "maximum": 0}, {"type": "number", "minimum": 1}, {"type": "null"}]})",
        {"0", "1.5", "null"},
        {"0.5"}},
       {R"({"type": "object", "required": ["k"], "oneOf": [{"properties": {"k": {"const": 1}, "a": {}}},
                                                           {"properties": {"k": {"enum": [2, 3]}, "b": {}}}]})",
        {R"({"k":1,"a":0})", R"({"k":3,"b":0})"},
        {R"({"k":4})", "{}"}},
       {R"({"discriminator": {"propertyName": "k"}, "oneOf": [{"type": "object", "properties": {"k": {"const": 1}}},
                                                               {"type": "object", "properties": {"k": {"const": 2}}}]})",
        {R"({"k":2})"},
        {"{}"}}});
  check_schemas(
      {{R"({"type": "string", "enum": ["a"], "nullable": true})", {R"("a")"}, {"null", R"("b")"}},
       {R"({"type": "string", "enum": ["a", null], "nullable": true})", {"null", R"("a")"}, {R"("b")"}},
       {R"({"type": "integer", "minimum": 2, "nullable": true})", {"null", "2"}, {"1"}},
       {R"({"properties": {}, "nullable": true})", {"null", "{}"}, {"1"}},
       {R"({"const": 1, "nullable": true})", {"1"}, {"null"}},
       {R"({"allOf": [{"type": "integer"}], "nullable": true})", {"1"}, {"null"}},
       {R"({"anyOf": [{"not": {}}, {"const": 1}]})", {"1"}, {"2"}},
       {R"({"const": 1, "title": "t", "description": "d", "default": 2, "examples": [{"not": 1}], "x-not": {},
              "$schema": "s", "$comment": "c", "deprecated": true, "$defs": {"unused": {"not": {"const": 1}}}})",
        {"1"},
        {"2"}}},
      false);
}

TEST(Schema, References) {
  check_schemas(
      {{R"({"properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"], "type": "object"})",
        {R"({"next":{"next":{"next":null}}})"},
        {R"({"next":{}})"}},
       {R"({"$ref": "#/definitions/a~1b", "maximum": 5, "definitions": {"a/b": {"type": "integer", "minimum": 4}}})",
        {"4", "5"},
        {"3", "6"}},
       // The optional property could never be finished.
       {R"({"properties": {"a": {"$ref": "#/$defs/endless"}},
              "$defs": {"endless": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/endless"}}}})",
        {"{}"},
        {R"({"a":[]})"}}});
  check_schemas(
      {{R"({"$ref": "#/$defs/a%20b/anyOf/1", "$defs": {"a b": {"anyOf": [{"const": 1}, {"const": 2}]}}})",
        {"2"},
        {"1"}},
       {R"({"items": {"$id": "inner", "$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}}, "$defs": {"a": {"const": 2}}})",
        {"[1]"},
        {"[2]"}}},
      false);
}

TEST(Schema, AlternativesThatStartAlikeNestDeeply) {
  const text::Grammar grammar = compile(R"({"anyOf": [
      {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": "+"}], "minItems": 2, "maxItems": 2},
      {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": "-"}], "minItems": 2, "maxItems": 2}, {"const": 1}]})");
  const std::string opening = repeated("[", 200) + "1" + repeated(R"(,"+"],"-"])", 99);
  EXPECT_TRUE(accepts(grammar, opening + R"(,"+"],"+"])"));
  EXPECT_FALSE(accepts(grammar, opening + R"(,"+"])"));
}

TEST(Schema, LargeOrdinarySchemasFitTheLimits) {
  std::string constants;
  std::string properties;
  std::string definitions;
  for (int i = 1; i < 1000; ++i) constants += fmt::format(R"({{"const": "c{}", "title": "t"}},)", i);
  for (int i = 1; i < 5000; ++i) {
    properties += fmt::format(R"("p{0}": {{"$ref": "#/$defs/d{0}"}},)", i);
    definitions += fmt::format(R"("d{}": {{"type": "string"}},)", i);
  }
  EXPECT_TRUE(accepts(compile(R"({"oneOf": [)" + constants + R"({"const": 0}]})"), R"("c999")"));
  const text::Grammar wide =
      compile(R"({"properties": {)" + properties + R"("p": {}}, "$defs": {)" + definitions + R"("d": {}}})");
  EXPECT_TRUE(accepts(wide, R"({"p4990":"a","p":1})"));
}

void check_refused(const std::vector<std::pair<std::string, std::string>>& cases) {
  for (const auto& refusal : cases) {
    SCOPED_TRACE(refusal.first.substr(0, 200));
    EXPECT_THAT(error_of([&] { compile(refusal.first); }), HasSubstr(refusal.second));
  }
}

TEST(Schema, RefusesWhatItCannotEnforceByNameAndPath) {
  check_refused({
      {R"({"properties": {"a/b": {"uniqueItems": true}}})",
       "schema: at #/properties/a~1b: 'uniqueItems' cannot be enforced"},
      {R"({"uniqueItems": true, "items": {"type": "integer", "minimum": 0, "maximum": 1024}})",
       "at most 1024"},
      {R"({"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"not": {"unevaluatedItems": false}}}})",
       "at #/$defs/a/not: 'unevaluatedItems' cannot"},
      {R"({"patternProperties": {"\\b": {}}})", "'patternProperties': a word boundary"},
      {R"({"unevaluatedProperties": false})", "'unevaluatedProperties' cannot"},
      {R"({"minProperties": 2})", "'minProperties' cannot"},
      {R"({"items": {"multipleOf": 12345}})", "at #/items: 'multipleOf' cannot"},
      {R"({"$ref": "other.json#/a"})", "'$ref' cannot be enforced for 'other.json#/a'"},
      {R"({"pattern": "(a)\\1"})", "'pattern': a backreference cannot"},
      {R"({"pattern": "(?<!a)b"})", "a lookbehind"},
      {R"({"pattern": "\\ba"})", "a word boundary"},
      {R"({"pattern": "(?m)a"})", "flags"},
  });
}

TEST(Schema, RefusesWhatIsMalformed) {
  check_refused({
      {"[]", "a schema must be an object or a boolean, not array"},
      {R"({"properties": {"a": "string"}})", "at #/properties/a: a schema must be"},
      {R"({"type": "text"})", "'type' must be"},
      {R"({"type": []})", "'type' must be"},
      {R"({"required": true})", "'required' must be"},
      {R"({"properties": []})", "'properties' must be"},
      {R"({"uniqueItems": 1})", "'uniqueItems' must be"},
      {R"({"dependentRequired": {"a": "b"}})", "'dependentRequired' must be"},
      {R"({"patternProperties": []})", "'patternProperties' must be"},
      {R"({"not": {"$ref": "#"}})", "leads back here"},
      {R"({"enum": 1})", "'enum' must be"},
      {R"({"anyOf": []})", "'anyOf' must be"},
      {R"({"minLength": -1})", "'minLength' must be"},
      {R"({"maxItems": 1.5})", "'maxItems' must be"},
      {R"({"minimum": "1"})", "'minimum' must be"},
      {R"({"maximum": Infinity})", "'maximum' must be"},
      {R"({"const": NaN})", "'const' must be"},
      {R"({"multipleOf": 0})", "'multipleOf' must be"},
      {R"({"$ref": "#/$defs/a"})", "'#/$defs/a', which does not exist"},
      {R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "leads back here"},
      {R"({"pattern": "(a"})", "a ')' is missing"},
      {R"({"pattern": "[a"})", "open class"},
      {R"({"pattern": "[b-a]"})", "out of order"},
      {R"({"pattern": "a**"})", "nothing to repeat"},
  });
}

TEST(Schema, RefusesWhatNothingSatisfies) {
  for (const char* schema :
       {"false", R"({"enum": []})", R"({"type": "string", "const": 1})",
        R"({"type": "integer", "minimum": 0.1, "maximum": 0.9})",
        R"({"type": "number", "exclusiveMinimum": 1, "maximum": 1})",
        R"({"type": "integer", "minimum": 1, "maximum": 6, "multipleOf": 7})",
        R"({"type": "string", "format": "uuid", "maxLength": 35})", R"({"type": "string", "pattern": "a^"})",
        R"({"type": "array", "minItems": 2, "maxItems": 1})",
        R"({"oneOf": [{"type": "null"}, {"const": null}]})",
        R"({"type": "array", "minItems": 3, "uniqueItems": true, "items": {"type": "boolean"}})",
        R"({"type": "object", "required": ["a"], "additionalProperties": false})",
        R"({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]})"}) {
    check_refused({{schema, "no value satisfies the schema"}});
  }
}

TEST(Schema, RefusesWhatIsOverALimit) {
  std::string chain;
  for (int i = 0; i < 100; ++i) chain += fmt::format(R"("{}": {{"$ref": "#/$defs/{}"}},)", i, i + 1);
  check_refused({
      {R"({"prefixItems": [)" + repeated("true,", 20'000) + "true]}", "limit of 20000 subschemas"},
      {R"({"$ref": "#/$defs/0", "$defs": {)" + chain + R"("100": {}}})", "deeper than the limit of 64"},
      {R"({"allOf": [)" + repeated(R"({"anyOf": [{}, {}]},)", 40) + "{}]}", "limit of 1024 alternatives"},
      {repeated(R"({"not": )", 100) + "false" + repeated("}", 100), "deeper than the limit of 64"},
      {R"({"allOf": [)" + repeated(R"({"contains": {}},)", 17) + "{}]}", "limit of 16 rules"},
      {R"({"contains": {"type": "null"}, "minContains": 1000000, "minItems": 1000000})",
       "limit of 4000000 steps"},
      {R"({"oneOf": [)" + repeated(R"({"minLength": 1},)", 5000) + "{}]}", "limit of 4000000 steps"},
      {R"({"minLength": 1000000})",
       "'minLength': too complex: it needs an automaton over the limit of 100000 states"},
      {R"({"items": {"allOf": [)" + repeated(R"({"anyOf": [{}, {}]},)", 40) + "{}]}}",
       "'enum' at #/items/allOf/10,"},
      {R"({"items": {"format": "hostname", "pattern": "^(?=.{1,253}\\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61})"
       R"([a-zA-Z0-9])?(?:\\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\\.?$"}})",
       "at #/items: 'format' with 'pattern': too complex"},
      {R"({"pattern": "^((a{999}){999}){999}$"})", "limit of 4000000 steps"},
      {R"({"pattern": ")" + repeated("(", 100'000) + R"("})", "groups nest deeper than the limit of 64"},
  });
}

TEST(Schema, RandomWalksThroughRandomSchemasValidate) {
  Random random(3);
  int finished = 0;
  for (int round = 0; round < 600; ++round) {
    const std::string schema = random_schema(random);
    std::optional<text::Grammar> grammar;
    try {
      grammar = compile(schema);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::AnyOf(HasSubstr("no value satisfies"), HasSubstr("'minProperties'"),
                                               HasSubstr("'uniqueItems'")))
          << schema;
      continue;
    }
    for (int walk = 0; walk < 6; ++walk) {
      const std::optional<std::string> reply = random_reply(*grammar, random);
      if (!reply) continue;
      ++finished;
      ASSERT_TRUE(validates(schema, *reply)) << *reply << " for " << schema;
      ASSERT_TRUE(accepts(*grammar, tokenize_randomly(*reply, random))) << *reply << " for " << schema;
    }
  }
  EXPECT_GT(finished, 1800);
}

}  // namespace
}  // namespace pestle::test
