// The loop is turned by hand here, so that every count is exact.
#include <cstdlib>

#include "loading/loaded_encoder.hpp"
#include "requests/encoder_batch.hpp"
#include "requests/generation.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

class RequestLoopTest : public testing::Test {
 public:
  RequestLoopTest() { setenv("PESTLE_CACHE", cache.path().c_str(), 1); }

  std::unique_ptr<LoadedModel> decoder() {
    test::write_tiny_llama(folder.path());
    return load_decoder(folder.path().string(), {.threads = 1, .batch_tokens = 4});
  }

  std::unique_ptr<LoadedEncoder> embedder() {
    test::write_tiny_embedder(folder.path());
    return load_encoder(folder.path().string(), {.threads = 1});
  }

  test::TemporaryFolder cache;
  test::TemporaryFolder folder;
};

TEST_F(RequestLoopTest, TasksOfDifferentKindsShareAStepAndFailAlone) {
  const auto model = decoder();
  DecoderLoop loop(*model);
  std::vector<Update> heard;
  loop.submit(std::make_shared<Generation>(*model, Request{{{5}}, {.max_tokens = 3, .ignore_eos = true}},
                                           [&](Update update) { heard.push_back(std::move(update)); }));
  const auto failing =
      std::make_shared<RawTask>(std::vector<engine::Request>{{.prompt = {6}, .max_tokens = 9}},
                                [](const engine::Event& /*event*/) { throw Error("mine"); });
  EXPECT_EQ(test::error_of([&] { loop.run(failing); }), "mine");
  EXPECT_EQ(heard.size(), 1U);
  EXPECT_EQ(loop.status().batch.running, 1);
  while (loop.status().tasks > 0) loop.turn();
  EXPECT_EQ(heard.back().finish_reason, FinishReason::length);
  EXPECT_EQ(loop.status().batch.steps, 3);
  EXPECT_EQ(loop.status().batch.used_pages, 0);
}

TEST_F(RequestLoopTest, ACancelledCallDescribesTheRepliesThatNeverStarted) {
  const auto model = decoder();
  std::atomic<bool> cancel = false;
  const std::vector<Completion> replies =
      complete(*model, std::vector<std::vector<TokenId>>(6, {7}), {.seed = 3, .cancel = &cancel},
               [&](std::string_view /*piece*/) { cancel = true; });
  ASSERT_EQ(replies.size(), 6U);
  EXPECT_FALSE(replies[3].ids.empty());
  EXPECT_TRUE(replies[4].ids.empty());
  for (const Completion& reply : replies) {
    EXPECT_EQ(reply.finish_reason, FinishReason::cancelled);
    EXPECT_EQ(reply.prompt_ids, std::vector<TokenId>{7});
    EXPECT_EQ(reply.seed, 3U);
  }
}

TEST_F(RequestLoopTest, WhateverACallbackThrowsPassesThroughAndFreesTheModel) {
  const auto model = decoder();
  EXPECT_THROW(complete(*model, {{7}}, {}, [](std::string_view /*piece*/) { throw 1; }), int);
  EXPECT_TRUE(model->engine->idle());
  EXPECT_EQ(complete(*model, {{7}}, {.max_tokens = 2, .ignore_eos = true}, {})[0].ids.size(), 2U);
}

TEST_F(RequestLoopTest, EncodingsWithDifferentOptionsShareABatchAndFailAlone) {
  const auto encoder = embedder();
  const std::vector<std::string> texts{"ebb", "and flow"};
  const std::vector<std::vector<TokenId>> second_is_bad{{1}, {-1}};
  const std::vector<EncoderOptions> options{{}, {.prefix = "sea "}, {.dimensions = 3}};
  EncoderLoop loop(*encoder, 1000);
  const auto bad =
      std::make_shared<Encoding>(*encoder, EncoderInputs{.token_ids = second_is_bad}, options[0]);
  loop.submit(bad);
  std::vector<std::shared_ptr<Encoding>> together;
  for (const EncoderOptions& each : options)
    loop.submit(together.emplace_back(std::make_shared<Encoding>(*encoder, EncoderInputs{texts}, each)));
  loop.turn();
  EXPECT_EQ(loop.status().tasks, 0);
  EXPECT_EQ(loop.status().batch.inputs, 6);
  EXPECT_THAT(test::error_of([&] { bad->take_result(); }), testing::StartsWith("input 1: token -1"));
  for (std::size_t i = 0; i < options.size(); ++i) {
    const auto alone = std::make_shared<Encoding>(*encoder, EncoderInputs{texts}, options[i]);
    EncoderLoop(*encoder).run(alone);
    EXPECT_EQ(together[i]->take_result().values, alone->take_result().values);
  }
}

TEST_F(RequestLoopTest, SmallEncodingsOvertakeALargeOneButDoNotStarveIt) {
  const auto encoder = embedder();
  const std::vector<std::vector<TokenId>> ids(10, std::vector<TokenId>(4, 1));
  EncoderLoop loop(*encoder, 4);
  const auto submit = [&](std::size_t count) {
    const EncoderInputs inputs{.token_ids = std::span(ids).first(count)};
    auto task = std::make_shared<Encoding>(*encoder, inputs, EncoderOptions());
    loop.submit(task);
    return task;
  };
  const auto large = submit(10);
  const auto small = submit(1);
  const auto later = submit(1);
  loop.turn();
  EXPECT_TRUE(small->ended());
  EXPECT_EQ(large->unfinished(), 10U);
  loop.turn();
  EXPECT_FALSE(later->ended());
  EXPECT_EQ(large->unfinished(), 9U);
}

}  // namespace
}  // namespace pestle
