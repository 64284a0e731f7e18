#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <future>
#include <thread>
#include <utility>

#include "pestle/model.hpp"
#include "pestle/pestle.h"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

using testing::HasSubstr;

MATCHER_P2(FailsAs, status, message, "") {
  *result_listener << "saying: " << pestle_last_error();
  return arg == status && std::strstr(pestle_last_error(), message) != nullptr;
}

/// Copies the replies out, and frees them.
std::vector<Completion> take(pestle_replies* replies) {
  std::vector<Completion> taken;
  pestle_reply reply;
  while (pestle_replies_get(replies, taken.size(), &reply, sizeof reply) == PESTLE_OK) {
    EXPECT_EQ(reply.text[reply.text_size], '\0');
    taken.push_back({.text = {reply.text, reply.text_size},
                     .ids = {reply.ids, reply.ids + reply.id_count},
                     .finish_reason = static_cast<FinishReason>(reply.finish_reason),
                     .seed = reply.seed});
  }
  EXPECT_EQ(pestle_replies_free(replies), PESTLE_OK);
  return taken;
}

class CInterface : public testing::Test {
 public:
  using OnText = std::function<int(std::size_t prompt, std::string_view piece)>;

  CInterface() {
    setenv("PESTLE_CACHE", cache.path().c_str(), 1);
    test::write_tiny_llama(folder.path());
    pestle_load_options_init(&load, sizeof load);
    load.threads = 2;
    EXPECT_EQ(pestle_model_load(folder.path().c_str(), &load, &model), PESTLE_OK) << pestle_last_error();
    pestle_generate_options_init(&options, sizeof options);
    options.max_tokens = 20;
    options.temperature = 1;
    options.seed = 5;
    options.ignore_eos = 1;
    pestle_cancel_create(&options.cancel);
  }
  ~CInterface() override {
    pestle_model_free(model);
    pestle_cancel_free(options.cancel);
  }

  void listen(OnText listener) {
    on_text = std::move(listener);
    options.user = &on_text;
    options.on_text = [](void* user, std::size_t prompt, const char* piece, std::size_t size) {
      return (*static_cast<OnText*>(user))(prompt, {piece, size});
    };
  }

  Completion generate(const char* prompt) const {
    pestle_replies* replies = nullptr;
    EXPECT_EQ(pestle_generate(model, prompt, &options, &replies), PESTLE_OK) << pestle_last_error();
    return take(replies).at(0);
  }

  Model twin() const { return Model::load(folder.path().string(), {.threads = 1}); }

  const GenerateOptions twin_options{.max_tokens = 20, .temperature = 1, .seed = 5, .ignore_eos = true};
  test::TemporaryFolder cache;
  test::TemporaryFolder folder;
  pestle_load_options load{};
  pestle_model* model = nullptr;
  pestle_generate_options options{};
  OnText on_text;
};

TEST_F(CInterface, APrefixCacheIsOnDiskOnceItsModelIsFreed) {
  const test::TemporaryFolder directory;
  pestle_model_free(model);
  load.prefix_cache = directory.path().c_str();
  load.prefix_cache_size = 0;
  EXPECT_THAT(pestle_model_load(folder.path().c_str(), &load, &model),
              FailsAs(PESTLE_INVALID_ARGUMENT, "prefix_cache_size"));
  load.prefix_cache_size = 1 << 20;
  ASSERT_EQ(pestle_model_load(folder.path().c_str(), &load, &model), PESTLE_OK);
  generate(std::string(270, 'a').c_str());
  pestle_model_free(std::exchange(model, nullptr));
  EXPECT_EQ(std::ranges::count_if(std::filesystem::recursive_directory_iterator(directory.path()),
                                  [](const auto& file) { return file.path().extension() == ".kv"; }),
            4);
}

TEST_F(CInterface, TheSeedOfAReplyRepeatsIt) {
  options.seed = PESTLE_RANDOM_SEED;
  const Completion first = generate("tide");
  options.seed = first.seed;
  EXPECT_EQ(generate("tide").ids, first.ids);
}

TEST_F(CInterface, PassesOnGrammarsAndStopTokens) {
  const std::vector<TokenId> free = generate("tide").ids;
  options.stop_token_ids = free.data();
  options.stop_token_count = 1;
  EXPECT_EQ(generate("tide").ids.size(), 1);
  options.min_tokens = 3;
  EXPECT_GT(generate("tide").ids.size(), 3);

  pestle_replies* replies = nullptr;
  options.regex = "(a";
  EXPECT_THAT(pestle_generate(model, "tide", &options, &replies),
              FailsAs(PESTLE_INVALID_ARGUMENT, "regular expression"));
  options.regex = nullptr;
  options.grammar = "root ::= missing";
  EXPECT_THAT(pestle_generate(model, "tide", &options, &replies),
              FailsAs(PESTLE_INVALID_ARGUMENT, "missing"));
}

TEST_F(CInterface, RepliesAsTheCppInterfaceDoes) {
  Model reference = twin();
  const Completion expected = reference.generate("tide", twin_options);
  const Completion reply = generate("tide");
  EXPECT_EQ(reply.ids, expected.ids);
  EXPECT_EQ(reply.text, expected.text);
  EXPECT_EQ(reply.finish_reason, FinishReason::length);

  pestle_replies* replies = nullptr;
  const auto& ids = expected.prompt_ids;
  ASSERT_EQ(pestle_generate_ids(model, ids.data(), ids.size(), &options, &replies), PESTLE_OK);
  EXPECT_EQ(take(replies).at(0).ids, expected.ids);

  const pestle_message message{"user", "hi"};
  ASSERT_EQ(pestle_chat(model, &message, 1, &options, &replies), PESTLE_OK);
  EXPECT_EQ(take(replies).at(0).ids, reference.chat(std::vector<Message>{{"user", "hi"}}, twin_options).ids);

  const std::string stop = expected.text.substr(5, 3);
  const char* const stops = stop.c_str();
  options.stop = &stops;
  options.stop_count = 1;
  EXPECT_EQ(generate("tide").text, expected.text.substr(0, expected.text.find(stop)));
}

TEST_F(CInterface, StreamsEachReplyOfABatchOnTheCallersThread) {
  const std::array prompts{"tide", "", "a longer prompt"};
  std::array<std::string, 3> streamed;
  listen([&, caller = std::this_thread::get_id()](std::size_t prompt, std::string_view piece) {
    EXPECT_TRUE(std::this_thread::get_id() == caller);
    streamed.at(prompt) += piece;
    return 0;
  });
  pestle_replies* replies = nullptr;
  ASSERT_EQ(pestle_generate_batch(model, prompts.data(), 3, &options, &replies), PESTLE_OK);
  const std::vector<Completion> batch = take(replies);
  options.on_text = nullptr;
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(batch.at(i).text, streamed[i]);
    EXPECT_EQ(batch.at(i).ids, generate(prompts[i]).ids);
  }
  ASSERT_EQ(pestle_generate_batch(model, nullptr, 0, nullptr, &replies), PESTLE_OK);
  EXPECT_TRUE(take(replies).empty());
}

TEST_F(CInterface, ACallbackOrAnotherThreadCancels) {
  const std::string first = generate("tide").text.substr(0, 1);
  listen([](std::size_t /*prompt*/, std::string_view /*piece*/) { return 1; });
  EXPECT_EQ(generate("tide").text, first);

  listen([&](std::size_t /*prompt*/, std::string_view /*piece*/) {
    return std::async(std::launch::async, pestle_cancel_set, options.cancel).get();
  });
  const Completion reply = generate("tide");
  EXPECT_EQ(reply.text, first);
  EXPECT_EQ(reply.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(generate("tide").text, "");

  load.cancel = options.cancel;
  pestle_model* other = model;
  EXPECT_EQ(pestle_model_load(folder.path().c_str(), &load, &other), PESTLE_CANCELLED);
  EXPECT_EQ(other, nullptr);
}

TEST_F(CInterface, ACallbackMayCallTheModelOrThrow) {
  const Completion expected = generate("tide");
  listen([&](std::size_t /*prompt*/, std::string_view /*piece*/) -> int {
    options.on_text = nullptr;
    EXPECT_EQ(generate("tide").ids, expected.ids);
    throw 7;  // NOLINT(misc-throw-by-value-catch-by-reference,bugprone-std-exception-baseclass)
  });
  EXPECT_THAT(pestle_generate(model, "tide", &options, nullptr), FailsAs(PESTLE_FAILED, "callback"));
  EXPECT_EQ(generate("tide").ids, expected.ids);
}

TEST_F(CInterface, WhatIsFreedDuringACallLivesUntilItReturns) {
  const Completion expected = generate("tide");
  listen([&](std::size_t /*prompt*/, std::string_view /*piece*/) {
    pestle_model_free(model);
    pestle_cancel_free(options.cancel);
    return 0;
  });
  EXPECT_EQ(generate("tide").ids, expected.ids);
  EXPECT_THAT(pestle_generate(model, "tide", nullptr, nullptr), FailsAs(PESTLE_INVALID_HANDLE, "freed"));
}

TEST_F(CInterface, ThreadsGetTheirOwnRepliesAndErrorsWhileTheModelIsFreed) {
  const Completion expected = generate("tide");
  std::atomic<int> answered = 0;
  const auto call_until_refused = [&] {
    EXPECT_STREQ(pestle_last_error(), "");
    pestle_replies* replies = nullptr;
    while (pestle_generate(model, "tide", &options, &replies) == PESTLE_OK) {
      EXPECT_EQ(take(replies).at(0).ids, expected.ids);
      if (++answered == 8) pestle_model_free(model);
    }
    return std::string(pestle_last_error());
  };
  std::vector<std::future<std::string>> errors(4);
  for (auto& error : errors) error = std::async(std::launch::async, call_until_refused);
  for (auto& error : errors) EXPECT_THAT(error.get(), HasSubstr("the pestle_model handle has been freed"));
}

TEST_F(CInterface, EveryFunctionRefusesABadHandle) {
  pestle_cancel* freed = nullptr;
  pestle_cancel_create(&freed);
  pestle_cancel_free(freed);
  pestle_tokenizer* tokenizer = nullptr;
  pestle_model_get_tokenizer(model, &tokenizer);
  pestle_model_info info;
  pestle_reply reply;
  std::size_t size = 0;
  const pestle_message message{"user", "hi"};
  for (void* bad :
       std::initializer_list<void*>{nullptr, freed, &size, std::bit_cast<void*>(1UL), tokenizer}) {
    auto* const as_model = static_cast<pestle_model*>(bad);
    auto* const as_tokenizer = static_cast<pestle_tokenizer*>(bad == tokenizer ? model : bad);
    pestle_tokenizer* made = nullptr;
    const std::array statuses{pestle_cancel_set(static_cast<pestle_cancel*>(bad)),
                              pestle_cancel_free(static_cast<pestle_cancel*>(bad)),
                              pestle_model_free(as_model),
                              pestle_model_get_info(as_model, &info, sizeof info),
                              pestle_model_get_tokenizer(as_model, &made),
                              pestle_tokenizer_free(as_tokenizer),
                              pestle_tokenize(as_tokenizer, "a", 1, 1, nullptr, 0, &size),
                              pestle_detokenize(as_tokenizer, nullptr, 0, 1, nullptr, 0, &size),
                              pestle_generate(as_model, "a", nullptr, nullptr),
                              pestle_generate_batch(as_model, nullptr, 0, nullptr, nullptr),
                              pestle_generate_ids(as_model, nullptr, 0, nullptr, nullptr),
                              pestle_chat(as_model, &message, 1, nullptr, nullptr),
                              pestle_replies_get(static_cast<pestle_replies*>(bad), 0, &reply, sizeof reply),
                              pestle_replies_free(static_cast<pestle_replies*>(bad)),
                              pestle_embed(as_model, nullptr, 0, nullptr, nullptr, 0, nullptr),
                              pestle_rerank(as_model, "a", nullptr, 0, nullptr, nullptr, 0, nullptr)};
    EXPECT_THAT(statuses, testing::Each(PESTLE_INVALID_HANDLE));
  }
  EXPECT_STREQ(pestle_last_error(), "the pestle_model handle is a pestle_tokenizer");
  EXPECT_EQ(pestle_tokenizer_free(tokenizer), PESTLE_OK);
  load.cancel = freed;
  EXPECT_EQ(pestle_tokenizer_load(folder.path().c_str(), &load, &tokenizer), PESTLE_INVALID_HANDLE);
}

TEST_F(CInterface, PassesOnWhatQuantizingRefuses) {
  pestle_quantize_result result{.kl = 1};
  const char* const name = folder.path().c_str();
  EXPECT_THAT(pestle_quantize(name, name, nullptr, nullptr, &result, sizeof result),
              FailsAs(PESTLE_INVALID_ARGUMENT, "not empty"));
  EXPECT_EQ(result.kl, 0);
  load.quant = "q7";
  EXPECT_THAT(pestle_quantize(name, name, "text", &load, &result, sizeof result),
              FailsAs(PESTLE_INVALID_ARGUMENT, "q7"));
}

TEST_F(CInterface, NamesABadArgument) {
  const auto invalid = [](const char* message) { return FailsAs(PESTLE_INVALID_ARGUMENT, message); };
  pestle_model* other = nullptr;
  EXPECT_THAT(pestle_model_load(nullptr, nullptr, &other), invalid("name is null"));
  EXPECT_THAT(pestle_model_load("./none", nullptr, nullptr), invalid("model is null"));
  EXPECT_THAT(pestle_model_load("./none", nullptr, &other), FailsAs(PESTLE_FAILED, "./none"));
  load.quant = "q3";
  EXPECT_THAT(pestle_model_load(folder.path().c_str(), &load, &other), invalid("q3"));

  const std::array<const char*, 2> prompts{"a", nullptr};
  const pestle_message message{"user", nullptr};
  const TokenId outside = test::tiny_vocabulary;
  EXPECT_THAT(pestle_generate(model, nullptr, nullptr, nullptr), invalid("prompt is null"));
  EXPECT_THAT(pestle_generate(model, "\xff", nullptr, nullptr), FailsAs(PESTLE_FAILED, "invalid UTF-8"));
  EXPECT_THAT(pestle_generate_batch(model, prompts.data(), 2, nullptr, nullptr),
              invalid("prompts[1] is null"));
  EXPECT_THAT(pestle_generate_batch(model, prompts.data(), -1, nullptr, nullptr), invalid("a length of"));
  EXPECT_THAT(pestle_generate_ids(model, nullptr, 1, nullptr, nullptr), invalid("ids is null"));
  EXPECT_THAT(pestle_generate_ids(model, &outside, 1, nullptr, nullptr), invalid("vocabulary"));
  EXPECT_THAT(pestle_chat(model, &message, 1, nullptr, nullptr), invalid("content is null"));
  EXPECT_THAT(pestle_chat(model, &message, 0, nullptr, nullptr), invalid("at least one message"));
  EXPECT_THAT(pestle_embed(model, prompts.data(), 1, nullptr, nullptr, 0, nullptr), invalid("cannot embed"));
  EXPECT_EQ(pestle_generate(model, std::string(1000, 'a').c_str(), nullptr, nullptr),
            PESTLE_CONTEXT_OVERFLOW);
  options.temperature = -2;
  EXPECT_THAT(pestle_generate(model, "a", &options, nullptr), invalid("temperature"));
}

TEST_F(CInterface, AnInputTypePicksTheModelsPrompt) {
  const test::TemporaryFolder prompted;
  test::write_tiny_embedder(prompted.path());
  prompted.write("config_sentence_transformers.json", R"({"prompts": {"query": "q: "}})");
  pestle_model* embedder = nullptr;
  ASSERT_EQ(pestle_model_load(prompted.path().c_str(), &load, &embedder), PESTLE_OK) << pestle_last_error();
  pestle_encoder_options typed;
  pestle_encoder_options_init(&typed, sizeof typed);
  const auto embed = [&](const char* text, const char* input_type, pestle_status status = PESTLE_OK) {
    std::vector<float> values(1024);
    typed.input_type = input_type;
    EXPECT_EQ(pestle_embed(embedder, &text, 1, &typed, values.data(), values.size(), nullptr), status);
    return values;
  };
  EXPECT_EQ(embed("tide", "query"), embed("q: tide", nullptr));
  EXPECT_EQ(embed("tide", "document"), embed("tide", nullptr));
  embed("tide", "poem", PESTLE_INVALID_ARGUMENT);
  typed.struct_size = offsetof(pestle_encoder_options, input_type);
  EXPECT_EQ(embed("tide", "query"), embed("tide", nullptr));
  pestle_model_free(embedder);
}

TEST_F(CInterface, AnEarlierVersionsStructsWorkAndALaterOnesAreRefused) {
  const Completion expected = generate("tide");
  listen([](std::size_t /*prompt*/, std::string_view /*piece*/) { return 1; });
  options.struct_size = offsetof(pestle_generate_options, on_text);
  EXPECT_EQ(generate("tide").ids, expected.ids);
  for (const std::size_t size : {0UL, 12UL, sizeof options + 8}) {
    options.struct_size = size;
    EXPECT_THAT(pestle_generate(model, "a", &options, nullptr),
                FailsAs(PESTLE_INVALID_ARGUMENT, "a size of"));
  }

  pestle_model_info info{.context = -7};
  ASSERT_EQ(pestle_model_get_info(model, &info, offsetof(pestle_model_info, context)), PESTLE_OK);
  EXPECT_STREQ(info.family, "llama");
  EXPECT_EQ(info.vocabulary, test::tiny_vocabulary);
  EXPECT_EQ(info.context, -7);
}

TEST_F(CInterface, TokenizesIntoTheCallersBuffers) {
  std::string warning;
  load.user = &warning;
  load.on_warning = [](void* user, const char* message) { *static_cast<std::string*>(user) = message; };
  pestle_tokenizer* tokenizer = nullptr;
  ASSERT_EQ(pestle_tokenizer_load(folder.path().c_str(), &load, &tokenizer), PESTLE_OK);
  std::size_t size = 0;
  EXPECT_EQ(pestle_tokenize(tokenizer, "tides", 4, 0, nullptr, 0, &size), PESTLE_BUFFER_TOO_SMALL);
  std::vector<TokenId> ids(size);
  ASSERT_EQ(pestle_tokenize(tokenizer, "tides", 4, 0, ids.data(), ids.size(), &size), PESTLE_OK);
  EXPECT_EQ(ids, twin().tokenizer().encode("tide", false));

  ids.push_back(12345);
  std::array<char, 5> text{};
  EXPECT_EQ(pestle_detokenize(tokenizer, ids.data(), ids.size(), 1, text.data(), 4, &size),
            PESTLE_BUFFER_TOO_SMALL);
  EXPECT_EQ(size, 4U);
  ASSERT_EQ(pestle_detokenize(tokenizer, ids.data(), ids.size(), 1, text.data(), 5, &size), PESTLE_OK);
  EXPECT_STREQ(text.data(), "tide");
  EXPECT_THAT(warning, HasSubstr("12345"));
  pestle_tokenizer_free(tokenizer);
}

}  // namespace
}  // namespace pestle
