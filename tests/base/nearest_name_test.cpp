#include "base/nearest_name.hpp"

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <string_view>

namespace pestle {
namespace {

std::string_view meant_by(std::string_view word) {
  static constexpr std::array<std::string_view, 7> names = {"n",     "run",        "top_p",      "top_k",
                                                            "serve", "max_tokens", "temperature"};
  return nearest_name(word, names).value_or("nothing");
}

TEST(NearestName, FindsEachKindOfSlip) {
  EXPECT_EQ(meant_by("rnu"), "run");
  EXPECT_EQ(meant_by("server"), "serve");
  EXPECT_EQ(meant_by("max_token"), "max_tokens");
  EXPECT_EQ(meant_by("maxTokens"), "max_tokens");
  EXPECT_EQ(meant_by("tempratur"), "temperature");
  EXPECT_EQ(meant_by("N"), "n");
}

TEST(NearestName, PrefersFewerEditsAndThenTheFirst) {
  EXPECT_EQ(meant_by("--top-k"), "top_k");
  EXPECT_EQ(meant_by("top_x"), "top_p");
}

TEST(NearestName, FindsNothingForAnotherWord) {
  for (const char* word : {"", "m", "store", "temp", "max_new_tokens"}) EXPECT_EQ(meant_by(word), "nothing");
  EXPECT_EQ(meant_by("run" + std::string(1 << 20, '_')), "nothing");
}

}  // namespace
}  // namespace pestle
