#include "formats/json.hpp"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/helpers.hpp"

namespace pestle {
namespace {

using testing::HasSubstr;

std::string parse_error(std::string_view text) {
  return test::error_of([&] { parse_json(text, "a.json"); });
}

TEST(Json, KeepsTypesAndKeyOrder) {
  const std::string text =
      R"({"z":[1,-2,2.0,18446744073709551615,true,null,{},[]],"a":{"y":"ñ\"\\","b":""}})";
  EXPECT_EQ(parse_json(text, "").dump(), text);
  EXPECT_EQ(parse_json(" 7 ", ""), 7);
}

TEST(Json, ARepeatedKeyKeepsItsFirstPlaceAndLastValue) {
  EXPECT_EQ(parse_json(R"({"a":1,"b":2,"a":3})", "").dump(), R"({"a":3,"b":2})");
}

TEST(Json, ReadsPythonsNonFiniteNumbersOutsideStringsOnly) {
  const Json value = parse_json(R"({"NaN\\":[Infinity,"",-Infinity,-1,"\"NaN",NaN],"Infinity":""})", "");
  const Json& list = value.at("NaN\\");
  EXPECT_EQ(list[0], std::numeric_limits<double>::infinity());
  EXPECT_EQ(list[1], "");
  EXPECT_EQ(list[2], -std::numeric_limits<double>::infinity());
  EXPECT_EQ(list[3], -1);
  EXPECT_EQ(list[4], "\"NaN");
  EXPECT_TRUE(std::isnan(list[5].get<double>()));
  EXPECT_EQ(value.at("Infinity"), "");
}

TEST(Json, ErrorsGiveLineColumnAndCause) {
  EXPECT_EQ(parse_error("{\r\n \"é\": 1,\r\n \"é\": ?}"),
            "a.json: invalid JSON at line 3, column 7: unexpected '?'");
  EXPECT_EQ(parse_error("{\"a\": NaN,}"),
            "a.json: invalid JSON at line 1, column 11: unexpected '}'; expected string literal");
  EXPECT_THAT(parse_error("[1,\n"), HasSubstr("line 2, column 1: unexpected end of input"));
  EXPECT_THAT(parse_error("{NaN: 1}"), HasSubstr("column 2: a key needs double quotes"));
  EXPECT_THAT(parse_error("// note\n{}"), HasSubstr("JSON has no comments"));
  EXPECT_THAT(parse_error("{'a': 1}"), HasSubstr("strings need double quotes"));
  EXPECT_THAT(parse_error("[1e999]"), HasSubstr("number overflow"));
  EXPECT_THAT(parse_error(std::string_view("{}\0junk", 7)), HasSubstr("column 3: unexpected NUL"));
  for (const char* text : {"", "{} {}", "[NaNa]", "[-NaN]", "[1Infinity]", "\"\\", "\"\xff\"", "]"}) {
    EXPECT_THAT(parse_error(text), HasSubstr("a.json: invalid JSON at line 1")) << text;
  }
}

TEST(Json, AnErrorDoesNotQuoteALongInput) {
  EXPECT_LT(parse_error('"' + std::string(100'000, 'a')).size(), 200);
}

TEST(Json, LimitsNesting) {
  EXPECT_TRUE(parse_json(std::string(max_json_depth, '[') + std::string(max_json_depth, ']'), "").is_array());
  EXPECT_THAT(parse_error(std::string(1'000'000, '[')),
              HasSubstr("column 129: nested deeper than the limit of 128"));
  EXPECT_TRUE(parse_json('"' + std::string(1000, '[') + '"', "").is_string());
}

// A search for each key would take minutes.
TEST(Json, ReadsAnObjectWithManyKeys) {
  constexpr int count = 300'000;
  std::string text = "{";
  for (int i = count; i > 0; --i) text += "\"token" + std::to_string(i) + "\":" + std::to_string(i) + ",";
  text.back() = '}';
  const Json value = parse_json(text, "");
  EXPECT_EQ(value.size(), count);
  EXPECT_EQ(value.front(), count);
  EXPECT_EQ(value.back(), 1);
}

TEST(JsonFile, AcceptsByteOrderMarks) {
  const test::TemporaryFolder folder;
  EXPECT_EQ(read_json_file(folder.write("à b.json", "\xef\xbb\xbf[1,\r\n2]\r\n")).dump(), "[1,2]");
  EXPECT_EQ(read_json_file(folder.write("wide.json", std::string_view("\xff\xfe[\0]\0", 6))).dump(), "[]");
}

TEST(JsonFile, SaysWhatItFoundInstead) {
  const test::TemporaryFolder folder;
  const auto error = [](const std::filesystem::path& path) {
    return test::error_of([&] { read_json_file(path); });
  };
  EXPECT_THAT(error(folder.write("a.json", " \n")), HasSubstr("a.json: the file is empty"));
  EXPECT_THAT(error(folder.write("a.json", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(error(folder.path() / "b.json"), HasSubstr("b.json: cannot open"));
  std::filesystem::resize_file(folder.path() / "a.json", max_json_bytes + 1);
  EXPECT_THAT(error(folder.path() / "a.json"), HasSubstr("over the limit"));
}

}  // namespace
}  // namespace pestle
