#include <condition_variable>
#include <cstdlib>
#include <future>
#include <mutex>

#include "pestle/pestle.hpp"
#include "support/graphs.hpp"
#include "support/helpers.hpp"

namespace pestle {
namespace {

using testing::HasSubstr;

/// All of one reply's updates.
struct Heard {
  bool operator==(const Heard&) const = default;

  std::vector<TokenId> ids;
  std::vector<std::optional<float>> logprobs;
  std::string text;
  std::optional<FinishReason> finish_reason;
};

/// Submits a request and gathers its replies. `on_update` runs on the service's thread.
class Call {
 public:
  Call(Service& service, const Request& request, const std::function<void(const Update&)>& on_update = {})
      : replies_(request.prompts.size() * request.choices), unfinished_(replies_.size()) {
    ticket = service.submit(request, [this, on_update](const Update& update) {
      if (on_update) on_update(update);
      add(update);
    });
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { wait(); }

  const std::vector<Heard>& wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return unfinished_ == 0; });
    return replies_;
  }

  Service::Ticket ticket = 0;

 private:
  void add(const Update& update) {
    const std::scoped_lock lock(mutex_);
    EXPECT_FALSE(update.error);
    Heard& reply = replies_.at(update.reply);
    for (const ScoredToken& token : update.prompt_tokens) reply.logprobs.push_back(token.logprob);
    for (const ScoredToken& token : update.tokens) {
      reply.ids.push_back(token.id);
      reply.logprobs.push_back(token.logprob);
    }
    reply.text += update.text;
    reply.finish_reason = update.finish_reason;
    if (update.finish_reason) --unfinished_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Heard> replies_;
  std::size_t unfinished_;
};

class ServiceTest : public testing::Test {
 public:
  ServiceTest() {
    setenv("PESTLE_CACHE", cache.path().c_str(), 1);
    test::write_tiny_llama(folder.path());
  }

  Model load(const std::string& draft = {}, std::optional<int> pages = {}) {
    LoadOptions options{.threads = 2, .draft = draft};
    if (pages) options.kv_memory = *pages * 64 * inspect(folder.path().string()).kv_bytes_per_token;
    return Model::load(folder.path().string(), options);
  }

  static Request request(std::vector<TokenId> prompt, int max_tokens) {
    return {{std::move(prompt)}, {.max_tokens = max_tokens, .temperature = 1, .seed = 5, .ignore_eos = true}};
  }

  static std::optional<Error::Kind> refusal(Service& service, const Request& refused) {
    try {
      service.submit(refused, {});
    } catch (const Error& error) {
      return error.kind();
    }
    return std::nullopt;
  }

  test::TemporaryFolder cache;
  test::TemporaryFolder folder;
  test::Random random{1};
};

TEST_F(ServiceTest, RequestsFromManyThreadsGetWhatTheyGetAlone) {
  const std::vector<TokenId> opening = random.tokens(100, test::tiny_vocabulary);
  std::vector<Request> requests;
  for (int i = 0; i < 12; ++i) {
    Request& added =
        requests.emplace_back(request({opening.begin(), opening.begin() + random.between(1, 100)}, 60));
    added.options.seed = i;
    added.choices = 1 + i % 2;
    added.logprobs = 2;
    added.prompt_logprobs = i % 5 == 0;
  }
  std::vector<std::vector<Heard>> alone;
  for (const Request& each : requests) {
    Model model = load();
    Service service(model);
    alone.push_back(Call(service, each).wait());
  }
  Model model = load("self", 5);
  Service service(model, {.max_running = 8});
  std::vector<std::future<std::vector<Heard>>> together;
  together.reserve(requests.size());
  for (const Request& each : requests)
    together.push_back(
        std::async(std::launch::async, [&] { return std::vector(Call(service, each).wait()); }));
  for (std::size_t i = 0; i < requests.size(); ++i) EXPECT_EQ(together[i].get(), alone[i]);
  EXPECT_NE(alone[1][0].ids, alone[1][1].ids);
  const ServiceStats stats = service.stats();
  EXPECT_GT(stats.cached_tokens, 0);
  EXPECT_EQ(stats.generated_tokens, 18 * 60);
  EXPECT_EQ(stats.running + stats.queued + stats.used_pages, 0);
}

TEST_F(ServiceTest, AgreesWithTheModelsOwnMethodsWhichStillWork) {
  Model model = load();
  Service service(model);
  Request scored = request(random.tokens(80, test::tiny_vocabulary), 10);
  scored.prompt_logprobs = true;
  const Heard heard = Call(service, scored).wait()[0];
  EXPECT_EQ(heard.text, model.generate(scored.prompts[0], scored.options).text);
  ASSERT_EQ(heard.logprobs.size(), 90U);
  EXPECT_EQ(heard.logprobs[0], std::nullopt);
  double surprise = 0;
  for (int i = 1; i < 80; ++i) surprise -= heard.logprobs[i].value();
  EXPECT_NEAR(surprise / 79, std::log(model.score(scored.prompts[0]).perplexity), 1e-5);
  scored.options.max_tokens = 0;
  EXPECT_EQ(Call(service, scored).wait()[0].logprobs,
            std::vector(heard.logprobs.begin(), heard.logprobs.begin() + 80));
}

TEST_F(ServiceTest, AFullQueueRefusesAndACancelEndsWorkWithinAStep) {
  Model model = load();
  Service service(model, {.max_running = 1, .max_queued = 1});
  std::promise<void> started;
  std::promise<void> go_on;
  std::once_flag first;
  Call running(service, request({5}, 500), [&](const Update& /*update*/) {
    std::call_once(first, [&] {
      started.set_value();
      go_on.get_future().wait();
    });
  });
  started.get_future().wait();
  Call queued(service, request({6}, 500));
  EXPECT_EQ(refusal(service, request({7}, 1)), Error::Kind::busy);
  EXPECT_EQ(service.stats().queued, 1);
  service.cancel(running.ticket);
  service.cancel(queued.ticket);
  go_on.set_value();
  EXPECT_EQ(running.wait()[0].ids.size(), 1U);
  EXPECT_EQ(queued.wait()[0], Heard{.finish_reason = FinishReason::cancelled});
  const ServiceStats stats = service.stats();
  EXPECT_EQ(stats.steps, 1);
  EXPECT_EQ(stats.cancelled_requests, 2);
  EXPECT_EQ(stats.running + stats.queued + stats.used_pages, 0);
}

TEST_F(ServiceTest, ACancelFlagEndsWorkBeforeTheNextStep) {
  Model model = load();
  Service service(model);
  std::atomic<bool> flag = false;
  Request flagged = request({5}, 500);
  flagged.options.cancel = &flag;
  const Heard cut = Call(service, flagged, [&](const Update& /*update*/) { flag = true; }).wait()[0];
  EXPECT_EQ(cut.ids.size(), 1U);
  EXPECT_EQ(cut.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(Call(service, flagged).wait()[0], Heard{.finish_reason = FinishReason::cancelled});
  EXPECT_EQ(service.stats().steps, 1);
  EXPECT_EQ(service.stats().cancelled_requests, 2);
}

TEST(Update, AppendingJoinsTextAndTheArgumentsOfEachCall) {
  Update whole{.tokens = {{.id = 1}}, .text = "a", .tool_calls = {{0, "f", "{"}}, .cached_tokens = 3};
  whole.append({.tokens = {{.id = 2}},
                .text = "b",
                .tool_calls = {{0, "", "}"}, {1, "g", "{}"}},
                .finish_reason = FinishReason::stop});
  EXPECT_EQ(whole.tokens.size(), 2U);
  EXPECT_EQ(whole.text, "ab");
  ASSERT_EQ(whole.tool_calls.size(), 2U);
  EXPECT_EQ(whole.tool_calls[0].name + whole.tool_calls[0].arguments, "f{}");
  EXPECT_EQ(whole.tool_calls[1].name + whole.tool_calls[1].arguments, "g{}");
  EXPECT_EQ(whole.cached_tokens, 3);
  EXPECT_EQ(whole.finish_reason, FinishReason::stop);
}

TEST_F(ServiceTest, AListenerThatThrowsEndsOnlyItsOwnRequest) {
  Model model = load();
  Service service(model);
  service.submit(request({5}, 500), [](const Update& /*update*/) { throw 1; });
  EXPECT_EQ(Call(service, request({6}, 20)).wait()[0].ids.size(), 20U);
  EXPECT_EQ(service.stats().generated_tokens, 21);
}

TEST_F(ServiceTest, RefusesWhatCanNeverRunAndStartsNoneOfIt) {
  Model model = load({}, 2);
  Service service(model);
  EXPECT_EQ(refusal(service, request(std::vector<TokenId>(129), 1)), Error::Kind::context_overflow);
  EXPECT_EQ(refusal(service, request({5}, 128)), Error::Kind::context_overflow);
  Request second_is_bad = request({5}, 1);
  second_is_bad.prompts.push_back({test::tiny_vocabulary});
  EXPECT_EQ(refusal(service, second_is_bad), Error::Kind::invalid_argument);
  Request biased = request({5}, 1);
  biased.options.logit_bias = {{-1, 1}};
  EXPECT_THAT(test::error_of([&] { service.submit(biased, {}); }), HasSubstr("logit_bias"));
  EXPECT_EQ(service.stats().steps, 0);

  Request open_ended = request({5}, 0);
  open_ended.options.max_tokens.reset();
  EXPECT_EQ(Call(service, open_ended).wait()[0].ids.size(), 127U);
}

TEST_F(ServiceTest, RepliesThatAStepHasNoRoomForCountAsQueued) {
  Model model = Model::load(folder.path().string(), {.threads = 2, .batch_tokens = 4});
  Service service(model);
  Request many = request({5}, 3);
  many.choices = 10;
  std::int64_t most_running = 0;
  Call(service, many, [&](const Update& /*update*/) {
    most_running = std::max(most_running, service.stats().running);
  }).wait();
  EXPECT_EQ(most_running, 3);
}

TEST_F(ServiceTest, ARequestWithManyRepliesLeavesRoomForOthers) {
  Model model = load();
  Service service(model, {.max_running = 8});
  Request many = request({5}, 300);
  many.choices = 100;
  std::optional<Call> other;
  std::atomic<std::int64_t> answered_at_step = 0;
  Call first(service, many, [&](const Update& /*update*/) {
    if (!other)
      other.emplace(service, request({6}, 1), [&](const Update& /*update*/) {
        answered_at_step = service.stats().steps;
        answered_at_step.notify_one();
      });
  });
  answered_at_step.wait(0);
  service.cancel(first.ticket);
  EXPECT_EQ(answered_at_step, 2);
}

TEST_F(ServiceTest, EqualPromptsGetEqualRepliesOnlyWithASeed) {
  Model model = load();
  Service service(model);
  Request twice = request({5}, 40);
  twice.prompts.push_back({5});
  const std::vector<Heard> seeded = Call(service, twice).wait();
  EXPECT_EQ(seeded[0], seeded[1]);
  twice.options.seed.reset();
  const std::vector<Heard> unseeded = Call(service, twice).wait();
  EXPECT_NE(unseeded[0].ids, unseeded[1].ids);
}

TEST_F(ServiceTest, ItsEndEndsEveryReply) {
  Model model = load();
  std::optional<Service> service(std::in_place, model, ServiceOptions{.max_running = 1});
  Request many = request({5}, 600);
  many.choices = 500;
  Call call(*service, many);
  service.reset();
  EXPECT_EQ(call.wait().back().finish_reason, FinishReason::cancelled);
}

}  // namespace
}  // namespace pestle
