#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <numeric>

#include "loading/turns.hpp"
#include "pestle/pestle.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool holds_in_child(const auto& action) {
  const pid_t child = fork();
  if (child == 0) _exit(action() ? 0 : 1);
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

Error::Kind kind_of_error(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  ADD_FAILURE() << "expected a pestle::Error";
  return {};
}

class EncoderTest : public testing::Test {
 public:
  Encoder load() {
    setenv("PESTLE_CACHE", cache.path().c_str(), 1);
    test::write_tiny_embedder(folder.path());
    return Encoder::load(folder.path().string(), {.context = 30, .threads = 2, .batch_tokens = 12});
  }

  test::TemporaryFolder cache;
  test::TemporaryFolder folder;
  Encoder encoder = load();
  std::vector<std::string> texts{"tide", "ebb", std::string(40, 'w'), "a", "longer than one step"};
};

TEST_F(EncoderTest, CountsTokensAndReportsWhatWasCut) {
  const Encodings all = encoder.embed(texts);
  EXPECT_EQ(all.columns, encoder.dimensions());
  EXPECT_THAT(all.tokens, ElementsAre(4, 3, 30, 1, 20));
  EXPECT_THAT(all.truncated, ElementsAre(2));
  EXPECT_EQ(kind_of_error([&] { encoder.embed(texts, {.truncate = false}); }), Error::Kind::context_overflow);
  EXPECT_TRUE(encoder.embed(std::span<const std::string>()).values.empty());
}

TEST_F(EncoderTest, ManyTextsKeepTheirOrderAndTheBitsThatEachHasAlone) {
  std::vector<std::string> many;
  std::vector<float> alone;
  for (int i = 0; i < 120; ++i) {
    many.push_back(std::to_string(i) + std::string(i * 7 % 31, 'w'));
    std::ranges::copy(encoder.embed({&many.back(), 1}).values, std::back_inserter(alone));
  }
  auto beside = std::async(std::launch::async, [&] { return encoder.embed(many); });
  EXPECT_TRUE(test::same_bits(encoder.embed(many).values, alone));
  EXPECT_TRUE(test::same_bits(beside.get().values, alone));
  EXPECT_TRUE(holds_in_child([&] { return encoder.embed(many).values == alone; }));
}

TEST_F(EncoderTest, TokensAndPrefixesGiveWhatTheWholeTextGives) {
  const Encodings whole = encoder.embed(std::vector<std::string>{"low tide"});
  EXPECT_TRUE(test::same_bits(encoder.embed(texts, {.prefix = "low "}).row(0), whole.values));
  const std::vector<std::vector<TokenId>> ids{encoder.tokenizer().encode("low tide")};
  EXPECT_TRUE(test::same_bits(encoder.embed(ids).values, whole.values));
}

TEST_F(EncoderTest, FewerDimensionsKeepTheDirectionAtUnitLength) {
  std::vector<float> expected = encoder.embed(texts).values;
  expected.resize(5);
  const float length =
      std::sqrt(std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0F));
  for (float& value : expected) value /= length;
  EXPECT_TRUE(test::all_close(encoder.embed(texts, {.dimensions = 5}).row(0), expected, 1e-6F));
}

TEST_F(EncoderTest, RefusesWhatItCannotRead) {
  const auto of_ids = [&](const std::vector<std::vector<TokenId>>& ids) {
    return test::error_of([&] { encoder.embed(ids); });
  };
  EXPECT_THAT(of_ids({{1}, {}}), HasSubstr("input 1: it has no tokens"));
  EXPECT_THAT(of_ids({{-1}}), HasSubstr("token -1 is not in"));
  EXPECT_THAT(of_ids({{test::tiny_vocabulary}}), HasSubstr("token 97 is not in"));
  for (const int dimensions : {0, encoder.dimensions() + 1})
    EXPECT_THAT(test::error_of([&] { encoder.embed(texts, {.dimensions = dimensions}); }),
                HasSubstr("from 1 to 42"));
  EXPECT_THAT(test::error_of([&] { encoder.rerank("query", texts); }), HasSubstr("cannot rerank"));
}

TEST_F(EncoderTest, ACancelledCallLeavesOtherThreadsTheirBits) {
  const Encodings expected = encoder.embed(texts);
  std::atomic<bool> cancel = false;
  auto endless = std::async(std::launch::async, [&] {
    const std::vector<std::string> many(200, "the tide is out");
    return kind_of_error([&] {
      while (true) encoder.embed(many, {.cancel = &cancel});
    });
  });
  for (int round = 0; round < 5; ++round)
    EXPECT_TRUE(test::same_bits(encoder.embed(texts).values, expected.values));
  cancel = true;
  EXPECT_EQ(endless.get(), Error::Kind::cancelled);
  EXPECT_TRUE(test::same_bits(encoder.embed(texts).values, expected.values));
}

TEST_F(EncoderTest, AForkedChildGetsTheSameBits) {
  const Encodings expected = encoder.embed(texts);
  EXPECT_TRUE(holds_in_child([&] { return encoder.embed(texts).values == expected.values; }));
}

TEST(Turns, AChildForkedDuringATurnGetsAnErrorAndDoesNotHang) {
  Turns turns;
  turns.lock();
  EXPECT_TRUE(holds_in_child(
      [&] { return test::error_of([&] { turns.lock(); }).find("forked") != std::string::npos; }));
  turns.unlock();
}

}  // namespace
}  // namespace pestle
