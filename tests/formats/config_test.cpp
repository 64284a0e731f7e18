#include "formats/config.hpp"

#include <cmath>

#include "formats/foreign/methods.hpp"
#include "formats/generation_config.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Integers = std::vector<std::int64_t>;

Config parse(std::string_view json) { return Config::parse(json, "c.json"); }

template <class T>
std::string error_reading(const std::string& value) {
  return error_of([&] { parse("{\"k\":" + value + "}").find<T>("k"); });
}

TEST(Config, ReadsEachType) {
  const Config config = parse(R"({"b":true,"i":4.0,"d":10000,"s":"x","l":[1,2.0],"n":null})");
  EXPECT_TRUE(config.get<bool>("b"));
  EXPECT_EQ(config.size("i"), 4);
  EXPECT_EQ(config.get<double>("d"), 10000.0);
  EXPECT_EQ(config.get<std::string>("s"), "x");
  EXPECT_THAT(config.get<Integers>("l"), ElementsAre(1, 2));
  EXPECT_THAT(config.get<Integers>("d"), ElementsAre(10000));
  EXPECT_FALSE(config.has("n"));
  EXPECT_EQ(config.size("n", 7), 7);
}

TEST(Config, ReadsListsOfNumbersAndOfStrings) {
  const Config config = parse(R"({"d":[1,2.5],"s":["x","y"]})");
  EXPECT_THAT(config.get<std::vector<double>>("d"), ElementsAre(1, 2.5));
  EXPECT_THAT(config.get<std::vector<std::string>>("s"), ElementsAre("x", "y"));
  EXPECT_THAT(error_reading<std::vector<double>>("1"), HasSubstr("must be a list of numbers"));
  EXPECT_THAT(error_reading<std::vector<std::string>>(R"(["x",1])"), HasSubstr("must be a list of strings"));
}

TEST(Config, DefaultsFillOnlyAbsentFields) {
  const Config config = parse(R"({"a":1,"b":null})").with_defaults(parse(R"({"a":2,"b":2,"c":2})"));
  EXPECT_EQ(config.size("a"), 1);
  EXPECT_FALSE(config.has("b"));
  EXPECT_EQ(config.size("c"), 2);
}

TEST(Config, AnotherTypeIsAnErrorAndNeverADefault) {
  EXPECT_EQ(error_reading<bool>("\"true\""), R"(c.json: "k" must be true or false, not "true")");
  EXPECT_THAT(error_reading<double>("false"), HasSubstr("must be a number"));
  EXPECT_THAT(error_reading<std::string>("1"), HasSubstr("must be a string"));
  EXPECT_THAT(error_reading<Config>("[]"), HasSubstr("must be an object"));
  for (const char* value : {"4.5", "1e30", "9223372036854775808", "NaN", "Infinity", "\"4\"", "[4]"}) {
    EXPECT_THAT(error_reading<std::int64_t>(value), HasSubstr("must be a 64-bit integer")) << value;
  }
  for (const char* value : {"[1,null]", "[[1]]", "{\"a\":1}", "\"1\""}) {
    EXPECT_THAT(error_reading<Integers>(value), HasSubstr("a list of integers")) << value;
  }
  EXPECT_THAT(error_of([] { parse("[1]"); }), HasSubstr("c.json: must hold a JSON object"));
}

TEST(Config, ReadsInfinityAsTransformersSavesIt) {
  const Config config = parse(R"({"k":[{"__float__":"-Infinity"},{"__float__":"Infinity"},Infinity]})");
  EXPECT_EQ(config.get<std::vector<double>>("k"), (std::vector<double>{-HUGE_VAL, HUGE_VAL, HUGE_VAL}));
  for (const char* value : {R"({"__float__":"1"})", R"({"__float__":"NaN","a":1})", "{}"}) {
    EXPECT_THAT(error_reading<double>(value), HasSubstr("must be a number")) << value;
  }
}

TEST(Config, SizesArePositiveAndFitIn31Bits) {
  const Config config = parse(R"({"zero":0,"huge":2147483648,"largest":2147483647})");
  EXPECT_EQ(config.size("largest"), 2147483647);
  EXPECT_THAT(error_of([&] { config.size("zero", 1); }), HasSubstr("from 1 to 2147483647, not 0"));
  EXPECT_THAT(error_of([&] { config.size("huge"); }), HasSubstr("not 2147483648"));
}

TEST(Config, ANestedObjectOutlivesItsParentAndKnowsItsPath) {
  const auto inner = parse(R"({"a":{"b":{"c":1}}})").get<Config>("a").get<Config>("b");
  EXPECT_EQ(inner.size("c"), 1);
  EXPECT_EQ(error_of([&] { inner.size("d"); }), R"(c.json: "a.b.d" is missing)");
}

TEST(Config, ABrokenLinkIsNotAnAbsentFile) {
  const test::TemporaryFolder folder;
  EXPECT_FALSE(Config::read_if_present(folder.path() / "c.json").has("k"));
  std::filesystem::create_symlink("gone", folder.path() / "c.json");
  EXPECT_THAT(error_of([&] { Config::read_if_present(folder.path() / "c.json"); }), HasSubstr("cannot open"));
}

TEST(Config, QuantizedCheckpointsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"text_config":{"quantization_config":{"quant_method":"hqq"}}})", "hqq"},
      {R"({"quantization_config":{"quant_algo":"NVFP4"}})", "NVFP4"},
      {R"({"quantization_config":{"quant_method":"bitsandbytes"}})", "bitsandbytes"},
      {R"({"quantization_config":{"load_in_8bit":true}})", "bitsandbytes"},
      {R"({"compression_config":{"quant_method":"compressed-tensors","format":"marlin-24"}})", "marlin-24"},
      {R"({"quantization":{"bits":4},"quantization_config":{"bits":4}})", "MLX"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { foreign::require_supported_method(parse(each.first)); }),
                AllOf(HasSubstr(each.second), HasSubstr("Pestle reads FP8")));
  }
  EXPECT_NO_THROW(foreign::require_supported_method(parse(R"({"quantization_config":null})")));
}

struct GenerationConfigTest : testing::Test {
  GenerationConfig read(std::string_view config, std::string_view generation_config = "") {
    folder.write("config.json", config);
    if (!generation_config.empty()) folder.write("generation_config.json", generation_config);
    return read_generation_config(folder.path());
  }

  test::TemporaryFolder folder;
};

TEST_F(GenerationConfigTest, FallsBackToTheModelsConfig) {
  const GenerationConfig result =
      read(R"({"do_sample":true,"temperature":0.5,"bos_token_id":1,"eos_token_id":2})");
  EXPECT_EQ(result.do_sample, true);
  EXPECT_EQ(result.temperature, 0.5F);
  EXPECT_EQ(result.top_k, std::nullopt);
  EXPECT_EQ(result.bos_id, 1);
  EXPECT_THAT(result.end_ids, ElementsAre(2));
}

TEST_F(GenerationConfigTest, ItsOwnFileReplacesTheSettingsAndAddsEndIds) {
  const GenerationConfig result = read(
      R"({"do_sample":true,"temperature":0.5,"bos_token_id":1,"eos_token_id":[9,2]})",
      R"({"top_k":20,"top_p":0.75,"min_p":0,"repetition_penalty":1.25,"bos_token_id":3,"eos_token_id":[2,7]})");
  EXPECT_FALSE(result.do_sample);
  EXPECT_EQ(result.temperature, std::nullopt);
  EXPECT_EQ(result.top_k, 20);
  EXPECT_EQ(result.top_p, 0.75F);
  EXPECT_EQ(result.min_p, 0.0F);
  EXPECT_EQ(result.repetition_penalty, 1.25F);
  EXPECT_EQ(result.bos_id, 3);
  EXPECT_THAT(result.end_ids, ElementsAre(2, 7, 9));
}

TEST_F(GenerationConfigTest, KnowsTheSpellingsOfNone) {
  const GenerationConfig result = read("{}", R"({"top_k":-1,"bos_token_id":-1,"eos_token_id":null})");
  EXPECT_EQ(result.top_k, std::nullopt);
  EXPECT_EQ(result.bos_id, std::nullopt);
  EXPECT_THAT(result.end_ids, IsEmpty());
  EXPECT_EQ(read("{}", R"({"top_k":0})").top_k, std::nullopt);
}

TEST_F(GenerationConfigTest, RefusesValuesOutOfRange) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"temperature", "-1"},       {"temperature", "NaN"},
      {"temperature", "1e300"},    {"top_p", "1.5"},
      {"min_p", "-0.1"},           {"top_k", "-2"},
      {"repetition_penalty", "0"}, {"eos_token_id", "[4294967298]"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(error_of([&] { read("{}", "{\"" + each.first + "\":" + each.second + "}"); }),
                HasSubstr("generation_config.json: \"" + each.first + '"'));
  }
}

TEST_F(GenerationConfigTest, NeutralSettingsMakeNoRules) {
  const GenerationConfig result = read(R"({"num_beams":1,"typical_p":1.0,"eta_cutoff":0.0,"min_length":0,
      "no_repeat_ngram_size":0,"suppress_tokens":[],"bad_words_ids":null,"forced_eos_token_id":null})");
  EXPECT_FALSE(result.token_rules);
  EXPECT_FALSE(result.truncation);
  EXPECT_THAT(result.refusal, IsEmpty());
}

}  // namespace
}  // namespace pestle
