// Every test runs on the CPU, and on a device whose buffers the host cannot read.
#include "engine/engine.hpp"

#include <map>

#include "compiler/compile.hpp"
#include "engine/allocation_count.hpp"
#include "ir/ops.hpp"
#include "ir/ops/linear.hpp"
#include "support/floats.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"
#include "support/sealed_device.hpp"

namespace pestle::engine {
namespace {

using testing::AllOf;
using testing::HasSubstr;

enum class Guessing : std::uint8_t { none, ngram, self, model };

/// Allows a third of the tokens, a different one after each token, and fails after `patience` of them.
class EveryThird final : public text::TokenFilter {
 public:
  explicit EveryThird(int patience) : patience_(patience) {}

  std::span<const std::uint64_t> allowed() override {
    words_ = {};
    for (int token = taken_ % 3; token < test::tiny_vocabulary; token += 3)
      words_[token / 64] |= std::uint64_t{1} << token % 64;
    return words_;
  }
  void accept(TokenId /*token*/) override {
    if (++taken_ == patience_) throw Error("out of patience");
  }
  bool is_ready() const override { return taken_ != stuck_after; }

  /// The number of tokens after which its next mask takes for ever.
  int stuck_after = -1;

 private:
  int patience_;
  int taken_ = 0;
  std::array<std::uint64_t, 2> words_{};
};

/// On a clock that ticks when it is read, this drafts in no time and every step takes the same. So guesses
/// run long, and do not depend on the machine.
class FreeDrafter final : public Drafter {
 public:
  FreeDrafter(std::unique_ptr<Drafter> inner, double& ticks) : inner_(std::move(inner)), ticks_(ticks) {}

  Acceptance usual_acceptance() const override { return inner_->usual_acceptance(); }
  void begin(const Sequence& sequence, std::int64_t length) override { inner_->begin(sequence, length); }
  void end(const Sequence& sequence) override { inner_->end(sequence); }
  bool guess(std::span<Draft> drafts) override {
    --ticks_;
    return inner_->guess(drafts);
  }

 private:
  std::unique_ptr<Drafter> inner_;
  double& ticks_;
};

/// Stands for a pipeline whose other stages have nothing to do.
struct IdleFollowers final : Followers {
  explicit IdleFollowers(int count) : stages(count) {}

  int depth() const override { return stages; }
  void copy_frames(std::span<const FrameCopy> /*copies*/) override {}
  void run(const Batch& batch, std::int64_t /*best*/, bool /*is_draft*/) override {
    tokens.push_back(std::ssize(batch.token_ids));
  }
  void lock() override {}
  void unlock() override {}
  void give_up(std::string_view cause) override { ADD_FAILURE() << cause; }

  int stages;
  std::vector<std::int64_t> tokens;
};

struct Arrangement {
  int threads = 2;
  int batch_tokens = 128;
  std::int64_t pages = 40;
  Isa isa = supported_isas().back();
  int weight_bits = 0;
  Guessing guessing = Guessing::none;
  int stages = 1;
};

struct Result {
  std::vector<TokenId> tokens;
  std::vector<float> logits;
  std::optional<Ending> ending;
};

/// The same model, with these windows in its layers.
ir::Value with_windows(const ir::Value& graph, const std::array<int, 2>& windows) {
  std::map<ir::Value, ir::Value> rebuilt;
  for (const ir::Value& node : topological_order(graph)) {
    std::vector<ir::Value> inputs = node->inputs;
    for (ir::Value& input : inputs) input = rebuilt.at(input);
    ir::Attributes attributes = node->attributes;
    if (node->op == ir::Op::attention) {
      auto options = node->get<ir::AttentionOptions>();
      options.window = windows.at(options.layer);
      attributes = options;
    }
    rebuilt[node] = make(node->op, std::move(inputs), std::move(attributes));
  }
  return rebuilt.at(graph);
}

class EngineTest : public testing::TestWithParam<bool> {
 public:
  EngineTest() {
    test::write_tiny_llama(folder.path());
    graph = test::load_graph(folder.path());
  }

  Engine& start(const Arrangement& setup = {}) {
    engine.reset();
    const cpu::CpuOptions options{setup.isa, setup.threads};
    if (GetParam()) {
      device = std::make_unique<test::SealedDevice>(options);
    } else {
      device = std::make_unique<cpu::CpuDevice>(options);
    }
    const auto plan = [&](int bits) {
      return compiler::compile(graph, *device,
                               {setup.batch_tokens, std::min(setup.batch_tokens, 50), {}, bits});
    };
    engine.emplace(*device, plan(setup.weight_bits), test::tiny_context, setup.pages);
    if (setup.stages > 1) engine->lead(std::make_unique<IdleFollowers>(setup.stages));
    std::unique_ptr<Drafter> drafter;
    if (setup.guessing == Guessing::ngram) drafter = make_ngram_drafter();
    if (setup.guessing == Guessing::self)
      drafter = make_self_drafter(engine->executor(), engine->pages(), plan(4), 0, {});
    // Its context ends before some replies do.
    if (setup.guessing == Guessing::model)
      drafter = make_model_drafter(*device, plan(8), 256, setup.pages, 0, {});
    if (drafter)
      engine->speculate_with(std::make_unique<FreeDrafter>(std::move(drafter), ticks),
                             [this] { return ++ticks; });
    return *engine;
  }

  std::map<std::size_t, Result> run(const std::vector<Request>& requests) {
    for (const Request& request : requests) engine->submit(request);
    std::map<std::size_t, Result> results;
    for (steps = 0; !engine->idle(); ++steps) {
      for (const Event& event : engine->step()) {
        Result& result = results[event.request];
        if (event.token) result.tokens.push_back(*event.token);
        result.logits.insert(result.logits.end(), event.logits.begin(), event.logits.end());
        result.ending = event.ending;
      }
    }
    return results;
  }

  Request request(std::size_t id, int prompt_tokens, int max_tokens) {
    return {id,
            random.tokens(prompt_tokens, test::tiny_vocabulary),
            max_tokens,
            {.temperature = 0.9F, .top_k = 40, .top_p = 0.95F, .repetition_penalty = 1.1F, .seed = id}};
  }

  test::TemporaryFolder folder;
  test::Random random{1};
  ir::Value graph;
  std::unique_ptr<device::Device> device;
  std::optional<Engine> engine;
  int steps = 0;
  double ticks = 0;
};

TEST_P(EngineTest, LogitsMatchTheInterpreter) {
  const ir::StepInputs inputs = test::random_sequences(random, {140});
  start();
  EXPECT_TRUE(
      test::all_close(run({{.prompt = inputs.token_ids}})[0].logits, interpret(graph, inputs), 2e-5F));
}

TEST_P(EngineTest, NothingAboutHowWorkIsArrangedChangesABit) {
  const std::vector<Request> requests{request(0, 250, 12), request(1, 1, 70), request(2, 90, 0),
                                      request(3, 60, 10)};
  for (const int bits : {0, 4}) {
    std::map<std::size_t, Result> alone;
    for (const Request& each : requests) {
      start({.threads = 1, .batch_tokens = 512, .weight_bits = bits});
      alone.merge(run({each}));
    }
    const std::vector<Arrangement> setups{{.threads = 2, .batch_tokens = 1},
                                          {.threads = 3, .batch_tokens = 7},
                                          {.batch_tokens = 512},
                                          {.pages = 5},
                                          {.pages = 5, .guessing = Guessing::self},
                                          {.batch_tokens = 3, .guessing = Guessing::model},
                                          {.isa = Isa::portable},
                                          {.isa = supported_isas()[supported_isas().size() / 2]}};
    for (Arrangement setup : setups) {
      setup.weight_bits = bits;
      start(setup);
      std::map<std::size_t, Result> together = run(requests);
      for (const auto& [id, expected] : alone) {
        EXPECT_EQ(together[id].tokens, expected.tokens);
        EXPECT_TRUE(test::same_bits(together[id].logits, expected.logits));
      }
    }
  }
}

TEST_P(EngineTest, WindowsFreeThePagesBehindThemAndChangeNoBit) {
  Request recomputed = request(3, 140, 3);
  recomputed.recompute = true;
  std::vector<Request> requests{request(0, 300, 70), request(1, 300, 5), request(2, 20, 140), recomputed};
  std::copy_n(requests[0].prompt.begin(), 270, requests[1].prompt.begin());
  for (const std::array<int, 2> windows : {std::array{37, 0}, {70, 9}}) {
    graph = with_windows(graph, windows);
    const ir::StepInputs inputs = test::random_sequences(random, {90});
    start();
    EXPECT_TRUE(
        test::all_close(run({{.prompt = inputs.token_ids}})[0].logits, interpret(graph, inputs), 2e-5F));
    std::map<std::size_t, Result> alone;
    for (const Request& each : requests) {
      start({.batch_tokens = 512});
      alone.merge(run({each}));
    }
    for (const Guessing guessing : {Guessing::none, Guessing::self, Guessing::model}) {
      // The longest request has six pages of tokens.
      start({.pages = windows[1] == 0 ? 5 : 3, .guessing = guessing});
      for (const auto& [id, result] : run(requests))
        EXPECT_TRUE(test::same_bits(result.logits, alone[id].logits));
      EXPECT_EQ(engine->pages().held(), 0);
    }
  }
}

TEST_P(EngineTest, RecomputingGivesTheSameBitsAsTheCache) {
  Request cached = request(0, 60, 10);
  start({.batch_tokens = 32});
  const Result expected = run({cached})[0];
  cached.recompute = true;
  EXPECT_TRUE(test::same_bits(run({cached})[0].logits, expected.logits));
  EXPECT_EQ(steps, 5 * 2 + 5 * 3);
}

TEST_P(EngineTest, APromptReusesThePrefixOfTheLastOne) {
  const Request first = request(0, 200, 3);
  Request second = first;
  second.prompt[195] = (second.prompt[195] + 1) % test::tiny_vocabulary;
  start({.batch_tokens = 16});
  const Result expected = run({second})[0];
  start({.batch_tokens = 16});
  run({first});
  EXPECT_TRUE(test::same_bits(run({second})[0].logits, expected.logits));
  EXPECT_EQ(steps, 3);
}

TEST_P(EngineTest, RequestsThatSharePagesGetTheBitsThatTheyGetAlone) {
  std::vector<Request> requests{request(0, 150, 50)};
  for (const int shared : {150, 150, 140, 128, 70, 1}) {
    Request& added = requests.emplace_back(request(requests.size(), 150, 50));
    std::copy_n(requests[0].prompt.begin(), shared, added.prompt.begin());
  }
  requests.back().prompt_logits = true;
  std::map<std::size_t, Result> alone;
  for (const Request& each : requests) {
    start();
    alone.merge(run({each}));
  }
  start({.pages = 7});
  for (const auto& [id, result] : run(requests))
    EXPECT_TRUE(test::same_bits(result.logits, alone[id].logits));
  EXPECT_GT(engine->preemptions(), 0);
  EXPECT_GE(engine->totals().reused_tokens, 2 * 149 + 2 * 128);
  EXPECT_EQ(engine->pages().held(), 0);
}

TEST_P(EngineTest, APipelineHasAStepUnderWayForEachStage) {
  start({.batch_tokens = 256, .stages = 4});
  const auto& sent = static_cast<IdleFollowers*>(engine->followers())->tokens;
  engine->submit(request(0, 200, 1));
  engine->step();
  EXPECT_THAT(sent, testing::ElementsAre(32, 32, 32, 32));
  engine->cancel_all();
  for (std::size_t id = 0; id < 8; ++id) engine->submit(request(id, 1, 9));
  for (int step = 0; step < 5; ++step) EXPECT_EQ(engine->step().size(), 2);
  EXPECT_THAT(std::vector(sent.begin() + 4, sent.end()), AllOf(testing::SizeIs(4 + 4), testing::Each(2)));
}

TEST_P(EngineTest, StepsThatAreUnderWayTogetherChangeNoBit) {
  graph = with_windows(graph, {37, 0});
  std::vector<Request> requests{request(0, 200, 30)};
  for (std::size_t id = 1; id < 14; ++id) {
    Request& added = requests.emplace_back(
        request(id, 1 + static_cast<int>(id * 47 % 190), 1 + static_cast<int>(id * 29 % 70)));
    std::copy_n(requests[0].prompt.begin(), added.prompt.size() * (id % 3) / 2, added.prompt.begin());
    added.prompt_logits = id % 5 == 0;
    added.recompute = id == 13;
  }
  start();
  const std::map<std::size_t, Result> expected = run(requests);
  for (const auto& [stages, pages] : {std::pair{2, 5}, {3, 8}, {5, 40}}) {
    start({.pages = pages, .stages = stages});
    // These leave at all points of their steps' way.
    for (Request each : requests) {
      each.id += 100;
      engine->submit(each);
      engine->step();
      engine->cancel(each.id - 2);
    }
    std::map<std::size_t, Result> results = run(requests);
    for (const auto& [id, wanted] : expected) EXPECT_TRUE(test::same_bits(results[id].logits, wanted.logits));
    EXPECT_EQ(engine->preemptions() > 0, pages < 40);
    EXPECT_EQ(engine->pages().held(), 0);
  }
}

TEST_P(EngineTest, GuessesChangeNoBitWhateverTheSampling) {
  std::vector<Request> requests{request(0, 30, 180), request(1, 60, 150), request(2, 5, 90),
                                request(3, 230, 40)};
  requests[1].sampling = {};
  requests[2].sampling = {.temperature = 0.3F, .presence_penalty = 0.5F, .biases = {{7, 4.0F}}};
  requests[3].end_ids = {1, 2, 3};
  start();
  const std::map<std::size_t, Result> expected = run(requests);
  for (const Guessing guessing : {Guessing::ngram, Guessing::self, Guessing::model}) {
    start({.pages = 5, .guessing = guessing});
    for (const Request& each : requests)
      EXPECT_TRUE(test::same_bits(run({each})[each.id].logits, expected.at(each.id).logits));
    for (const auto& [id, result] : run(requests)) EXPECT_EQ(result.tokens, expected.at(id).tokens);
    const Totals& totals = engine->totals();
    EXPECT_GT(totals.accepted_tokens, guessing == Guessing::ngram ? 20 : 200);
    EXPECT_GT(totals.drafted_tokens, totals.accepted_tokens);
    EXPECT_GT(engine->preemptions(), 0);
    EXPECT_EQ(engine->pages().held(), 0);
  }
}

TEST_P(EngineTest, RecurrentLayersKeepTheirBitsHoweverTheWorkIsArranged) {
  graph = test::random_hybrid(random);
  std::vector<Request> requests{request(0, 200, 70), request(1, 200, 60), request(2, 3, 140),
                                request(3, 128, 2),  request(4, 70, 3),   request(5, 150, 0)};
  std::copy_n(requests[0].prompt.begin(), 140, requests[1].prompt.begin());
  std::copy_n(requests[0].prompt.begin(), 128, requests[3].prompt.begin());
  requests[2].sampling = {};
  requests[4].recompute = true;
  std::map<std::size_t, Result> alone;
  for (const Request& each : requests) {
    start({.batch_tokens = 512});
    alone.merge(run({each}));
  }
  const std::int64_t few = 2 * engine->executor().capacity().state_pages() + 1;
  const std::vector<Arrangement> setups{{.batch_tokens = 7, .pages = 200},
                                        {.pages = few},
                                        {.pages = few, .stages = 3},
                                        {.pages = 200, .guessing = Guessing::ngram},
                                        {.pages = few, .guessing = Guessing::self},
                                        {.pages = 200, .guessing = Guessing::self},
                                        {.batch_tokens = 30, .pages = 200, .guessing = Guessing::model}};
  std::int64_t preemptions = 0;
  for (const Arrangement& setup : setups) {
    SCOPED_TRACE(&setup - setups.data());
    start(setup);
    for (const auto& [id, result] : run(requests)) {
      EXPECT_EQ(result.tokens, alone[id].tokens);
      EXPECT_TRUE(id == 2 || test::same_bits(result.logits, alone[id].logits));
    }
    const Totals& totals = engine->totals();
    EXPECT_TRUE(setup.pages == few || totals.reused_tokens >= 128);
    // A draft that read a wrong state would seldom be right.
    EXPECT_TRUE(setup.guessing < Guessing::self || totals.accepted_tokens > 100) << totals.accepted_tokens;
    EXPECT_EQ(totals.drafted_tokens > totals.accepted_tokens, setup.guessing != Guessing::none);
    EXPECT_EQ(engine->pages().held(), 0);
    preemptions += engine->preemptions();
  }
  EXPECT_GT(preemptions, 0);
}

TEST_P(EngineTest, AFilterChoosesAmongTokensAndItsFaultEndsOnlyItsOwnRequest) {
  start({.guessing = Guessing::self});
  std::vector<Request> requests{request(0, 5, 30), request(1, 5, 30)};
  requests[0].filter = std::make_shared<EveryThird>(100);
  requests[1].filter = std::make_shared<EveryThird>(4);
  std::map<std::size_t, Result> results = run(requests);
  ASSERT_EQ(results[0].tokens.size(), 30U);
  for (int i = 0; i < 30; ++i) EXPECT_EQ(results[0].tokens[i] % 3, i % 3);
  EXPECT_EQ(results[1].ending, Ending::filter_failed);
}

TEST_P(EngineTest, AReplyWhoseMaskIsNotReadyWaitsAloneAndThenGetsTheSameTokens) {
  for (const Guessing guessing : {Guessing::none, Guessing::self}) {
    start({.guessing = guessing});
    Request slow = request(0, 5, 12);
    slow.filter = std::make_shared<EveryThird>(100);
    const std::vector<TokenId> expected = run({slow})[0].tokens;

    const auto filter = std::make_shared<EveryThird>(100);
    filter->stuck_after = 4;
    slow.filter = filter;
    engine->submit(slow);
    engine->submit(request(1, 5, 12));
    std::vector<TokenId> tokens;
    const auto run_until_left = [&](std::int64_t requests) {
      while (engine->running() > requests) {
        for (const Event& event : engine->step()) {
          if (event.request == 0) tokens.push_back(*event.token);
        }
      }
    };
    run_until_left(1);
    EXPECT_LE(tokens.size(), 4U);
    filter->stuck_after = -1;
    run_until_left(0);
    EXPECT_EQ(tokens, expected);
  }
}

TEST_P(EngineTest, AStepAllocatesNothing) {
  for (const auto& [bits, guessing] :
       {std::pair{0, Guessing::none}, {8, Guessing::ngram}, {0, Guessing::self}, {0, Guessing::model}}) {
    start({.pages = 5, .weight_bits = bits, .guessing = guessing});
    const std::int64_t at_start = test::allocation_count();
    for (const Request& each : {request(0, 250, 20), request(1, 1, 70), request(2, 90, 0)})
      engine->submit(each);
    const std::int64_t before = test::allocation_count();
    ASSERT_GT(before, at_start) << "the counter does not count";
    std::size_t events = 0;
    while (!engine->idle()) events += engine->step().size();
    EXPECT_EQ(test::allocation_count(), before);
    EXPECT_EQ(events, 20U + 70 + 90);
  }
}

TEST_P(EngineTest, RecurrentLayersAllocateNothing) {
  graph = test::random_hybrid(random);
  for (const Guessing guessing : {Guessing::self, Guessing::model}) {
    start({.guessing = guessing});
    for (const Request& each : {request(0, 250, 20), request(1, 1, 70)}) engine->submit(each);
    const std::int64_t before = test::allocation_count();
    while (!engine->idle()) engine->step();
    EXPECT_EQ(test::allocation_count(), before);
  }
}

TEST_P(EngineTest, ExpertsAllocateNothing) {
  const ir::Value x =
      gather(test::random_matrix(random, test::tiny_vocabulary, 24), input(ir::Input::token_ids));
  const ir::Value mixed = test::random_mixture(random, x, 20, {9, 3, true, Activation::silu});
  graph = linear(gather(mixed, input(ir::Input::output_indices)),
                 test::random_matrix(random, test::tiny_vocabulary, 24));
  for (const int bits : {0, 8}) {
    start({.weight_bits = bits});
    for (const Request& each : {request(0, 1, 5), request(1, 300, 0)}) engine->submit(each);
    const std::int64_t before = test::allocation_count();
    while (!engine->idle()) engine->step();
    EXPECT_EQ(test::allocation_count(), before);
  }
}

TEST_P(EngineTest, ScreeningChangesNoTokenAndAllocatesNothing) {
  constexpr int vocabulary = 3000;
  const ir::Value x = gather(test::random_matrix(random, vocabulary, 24), input(ir::Input::token_ids));
  graph = linear(gather(x, input(ir::Input::output_indices)), test::random_matrix(random, vocabulary, 24));
  start();
  const auto skipped = [](const Result& result) { return std::ranges::count(result.logits, -INFINITY) > 0; };
  const std::pair<Sampling, bool> cases[] = {
      {{}, true},
      {{.temperature = 2, .top_k = 5}, true},
      {{.temperature = 1, .top_k = 40, .top_p = 0.9F, .min_p = 0.1F}, true},
      {{.temperature = 1, .top_p = 0.9F}, false},
      {{.repetition_penalty = 1.5F}, false}};
  for (const auto& [sampling, can_screen] : cases) {
    const Request screened{0, {7}, 25, sampling};
    Request dense{1, {7}, 25, sampling};
    dense.all_logits = true;
    const Result alone = run({screened})[0];
    std::map<std::size_t, Result> together = run({screened, dense});
    EXPECT_EQ(skipped(alone), can_screen);
    EXPECT_FALSE(skipped(together[1]));
    EXPECT_EQ(alone.tokens, together[1].tokens);
    engine->submit(screened);
    const std::int64_t before = test::allocation_count();
    while (!engine->idle()) engine->step();
    EXPECT_EQ(test::allocation_count(), before);
  }
}

TEST_P(EngineTest, AnEndTokenOrACancelEndsOnlyItsOwnRequest) {
  start();
  Request first = request(0, 5, 30);
  const Result whole = run({first})[0];
  EXPECT_EQ(whole.ending, Ending::length);
  first.end_ids = {test::tiny_vocabulary, whole.tokens[0]};
  engine->submit(request(1, 5, 30));
  engine->step();
  engine->cancel(1);
  std::map<std::size_t, Result> results = run({first, request(2, 5, 30)});
  EXPECT_EQ(results[0].tokens, std::vector{whole.tokens[0]});
  EXPECT_EQ(results[0].ending, Ending::end_token);
  EXPECT_FALSE(results.contains(1));
  EXPECT_EQ(results[2].tokens.size(), 30U);
}

TEST_P(EngineTest, RefusesWhatCannotRun) {
  const auto refusal = [&](const Request& bad) { return test::error_of([&] { engine->submit(bad); }); };
  start();
  EXPECT_THAT(refusal(request(0, 641, 1)), AllOf(HasSubstr("641"), HasSubstr("640")));
  EXPECT_THAT(refusal(request(0, 600, 50)), HasSubstr("room"));
  EXPECT_THAT(refusal({.prompt = {3, 97}}), HasSubstr("token id 97"));
  EXPECT_THAT(refusal({}), HasSubstr("no tokens"));
  start({.pages = 1});
  EXPECT_THAT(refusal(request(0, 65, 1)), HasSubstr("memory"));
  EXPECT_TRUE(engine->idle());
}

INSTANTIATE_TEST_SUITE_P(Devices, EngineTest, testing::Bool(),
                         [](const auto& sealed) { return sealed.param ? "sealed" : "cpu"; });

}  // namespace
}  // namespace pestle::engine
