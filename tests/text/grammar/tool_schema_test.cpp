// What tool calls need of schemas: loose ones, their members, and other notations.
#include "support/helpers.hpp"
#include "text/grammar/helpers.hpp"

namespace pestle::test {
namespace {

using text::Notation;

TEST(LooseSchema, LeavesOutOnlyWhatCannotBeEnforced) {
  check_texts(
      compile_loosely(R"({"required": ["a"], "properties": {
                  "a": {"type": "array", "uniqueItems": true, "maxItems": 2, "items": {"type": "string"}},
                  "b": {"type": "string", "pattern": "(.)\\1", "maxLength": 2},
                  "c": {"$ref": "other.json", "type": "integer", "required": true}, "d": "string"}})"),
      {R"({"a":["x","x"],"b":"xy","c":1,"d":null})"},
      {"{}", R"({"a":[1]})", R"({"a":["x","y","z"]})", R"({"a":[],"b":"xyz"})", R"({"a":[],"c":""})"});
  check_texts(compile_loosely("false"), {"1"}, {"x"});
  check_texts(compile_loosely(R"({"$ref": "#"})"), {"1"}, {"x"});
}

TEST(LooseSchema, KeepsWhatCanBeEnforcedOfSetsAndFormats) {
  check_texts(compile_loosely(R"({"properties": {
                  "a": {"type": "array", "uniqueItems": true, "items": {"enum": [1, 2]}},
                  "b": {"type": "string", "format": "colour", "minLength": 2}, "c": {"not": {"const": 1}}}})"),
              {R"({"a":[2,1],"b":"xy","c":2})"}, {R"({"a":[1,1]})", R"({"b":"x"})", R"({"c":1})"});
}

TEST(LooseSchema, RulesOutNothingForAKeywordThatIsLeftOut) {
  check_texts(compile_loosely(R"({"type": "string", "not": {"pattern": "\\ba"}})"), {R"("b")"}, {"1"});
  check_texts(compile_loosely(R"({"patternProperties": {"\\ba": {}}, "additionalProperties": false})"),
              {R"({"a":1})"}, {"x"});
  check_texts(compile_loosely(R"({"oneOf": [{"type": "null"}, {"const": null}]})"), {"null"}, {"1"});
}

TEST(LooseSchema, TakesACostlyOneOfAsAnyOf) {
  std::string schema = R"({"type": "string", "oneOf": [)";
  for (int i = 0; i < 1000; ++i) schema += R"({"minLength": 1},)";
  schema += R"({"minLength": 2}]})";
  EXPECT_THAT(error_of([&] { compile(schema); }), testing::HasSubstr("limit of 4000000 steps"));
  check_texts(compile_loosely(schema), {R"("a")"}, {R"("")", "1"});
}

TEST(Notation, PythonSpellsItsOwnConstants) {
  check_texts(compile("{}", Notation::python), {R"({"true": [True, False, None, "null"]})"},
              {"true", "null"});
  check_texts(compile(R"({"enum": [true, "true"]})", Notation::python), {"True", R"("true")"},
              {"true", "False"});
}

TEST(Notation, GemmaHasBareKeysAndRawStrings) {
  check_texts(compile("{}", Notation::gemma),
              {R"({ka:<|"|>V<|"|>,kb:17,kc:[true,{z:null}]})", "<|\"|>\"a\\\n<|\"<|\"|>", R"(<|"|><|"|>)"},
              {" 1", "[1, 2]", "{a: 1}", R"({"a":1})", "{:1}", R"("a")", R"(<|"|>a<|"|>b<|"|>)"});
  check_texts(
      compile(R"({"properties": {"a": {"enum": ["x\"", 1]}, "b": {"maxLength": 1}}})", Notation::gemma),
      {R"({a:<|"|>x"<|"|>,b:<|"|>é<|"|>})", "{a:1}"}, {R"({a:<|"|>y<|"|>})", R"({b:<|"|>ab<|"|>})"});
}

TEST(Members, EachHasItsOwnGrammars) {
  const auto members =
      compile_members(R"({"required": ["zip"], "$defs": {"unit": {"enum": ["°C", "</p>", null]}},
      "properties": {"zip": {"type": "string", "pattern": "^\\d{5}$"}, "never": false, "unit": {"$ref": "#/$defs/unit"},
                     "days": {"type": "array", "items": {"type": "integer"}}, "note": {"type": "string"}}})",
                      false)
          .value();
  std::vector<std::tuple<std::string, bool, bool, bool>> facts;
  facts.reserve(members.size());
  for (const auto& member : members)
    facts.emplace_back(member.name, member.is_required, member.raw_string.has_value(), member.may_be_other);
  ASSERT_EQ(facts, (decltype(facts){{"zip", true, true, false},
                                    {"unit", false, true, true},
                                    {"days", false, false, true},
                                    {"note", false, true, false}}));
  check_texts(members[0].json, {R"("02134")"}, {R"( "02134")", "02134"});
  check_texts(*members[0].raw_string, {"02134"}, {"0213", R"("02134")"});
  check_texts(*members[1].raw_string, {"°C"}, {"null", "</p>"});
  check_texts(members[2].json, {"[1, 2]"}, {"[true]"});
  check_texts(*members[3].raw_string, {"", "a \"b\"\n\\</p"}, {"a<</p>b"});
}

TEST(Members, NeedOnePlainObject) {
  for (const char* schema : {R"({"type": "object"})", R"({"type": "string"})",
                             R"({"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]})",
                             R"({"properties": {"a": {}}, "minProperties": 1})"}) {
    EXPECT_FALSE(compile_members(schema, false)) << schema;
  }
  EXPECT_TRUE(compile_members(R"({"type": "object", "properties": {}})", false).value().empty());
  const std::string_view unique = R"({"properties": {"a": {"uniqueItems": true}}})";
  EXPECT_EQ(compile_members(unique, true).value().size(), 1U);
  EXPECT_THAT(error_of([&] { compile_members(unique, false); }), testing::HasSubstr("'uniqueItems'"));
}

}  // namespace
}  // namespace pestle::test
