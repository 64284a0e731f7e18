#include <algorithm>

#include "api/states.hpp"
#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "requests/decoder_batch.hpp"
#include "requests/reply.hpp"

namespace pestle {
namespace {

constexpr int max_streams = 1024;

void validate(const BenchmarkOptions& options, int context) {
  if (std::min({options.prompt_tokens, options.new_tokens, options.depth}) < 0 ||
      std::max(options.prompt_tokens, options.new_tokens) == 0) {
    reject_argument("a benchmark needs some prompt tokens or new tokens, and no negative count");
  }
  if (options.streams < 1 || options.streams > max_streams)
    reject_argument("streams must be from 1 to {}", max_streams);
  if (options.repetitions < 1) reject_argument("repetitions must be 1 or more");
  const std::int64_t longest =
      std::int64_t{options.depth} + std::max(options.prompt_tokens, options.new_tokens);
  if (longest > context) {
    throw Error(fmt::format("the benchmark needs {} tokens, but the context holds {}", longest, context),
                Error::Kind::context_overflow);
  }
}

/// Runs streams with different tokens. The first `depth` of each stay cached from one run to the next.
class Streams {
 public:
  Streams(LoadedModel& model, const BenchmarkOptions& options)
      : loop_(model), engine_(*model.engine), options_(options), vocabulary_(model.info.vocabulary) {
    engine_.forget_idle_pages();  // An earlier benchmark's prompts may be there.
    // Enough for the streams' own, and so few that every run reuses the same memory.
    std::int64_t kept = engine::pages_for(options.depth);
    // A window is given up during a run, and must outlast what the run gives up after it.
    if (engine_.executor().capacity().shape.window > 0)
      kept += 1 + engine::pages_for(std::max(options.prompt_tokens, options.new_tokens));
    engine_.pages().keep_idle(options.streams * kept, std::int64_t{2} * options.streams,
                              std::int64_t{4} * options.streams);
  }
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams() { engine_.pages().keep_idle(0); }

  /// Seconds to read `fresh` more tokens in every stream, and to sample `sampled` after them.
  double time(int fresh, int sampled) {
    ++run_;  // Its tokens differ from the last run's, so that none comes from the cache.
    std::vector<TokenId> prompt(options_.depth + fresh);
    std::vector<engine::Request> streams;
    for (int stream = 0; stream < options_.streams; ++stream) {
      for (std::int64_t i = 0; i < std::ssize(prompt); ++i) {
        const std::int64_t variant = (i < options_.depth ? 0 : run_ * options_.streams) + stream;
        prompt[i] = static_cast<TokenId>((i * 7919 + variant) % vocabulary_);
      }
      streams.push_back(
          {.prompt = prompt, .max_tokens = sampled, .marks = {options_.depth}, .may_guess = false});
    }
    const auto require_token = [&](const engine::Event& event) {
      if (!event.token) fail_on_invalid_logits(std::ssize(prompt) - 1);
    };
    const auto task = std::make_shared<RawTask>(std::move(streams), require_token, options_.cancel);
    const Stopwatch stopwatch;
    loop_.run(task);
    Observer{.cancel = options_.cancel}.throw_if_cancelled();
    return stopwatch.seconds();
  }

 private:
  DecoderLoop loop_;
  engine::Engine& engine_;
  const BenchmarkOptions& options_;
  int vocabulary_;
  std::int64_t run_ = 0;
};

}  // namespace

Benchmark Model::benchmark(const BenchmarkOptions& options) {
  validate(options, info().context);
  if (state_->loaded->reads != SourceKind::none)
    fail(
        "an encoder-decoder has no prompt and decode rates of this kind; `pestle profile` times both its "
        "halves");
  BenchmarkOptions timed = options;
  // A recurrent state is cached only at the end of a page.
  if (info().state_bytes > 0) timed.depth -= timed.depth % device::page_tokens;
  LoadedModel& model = *state_->loaded;
  Streams streams(model, timed);
  // As a prompt of its own, since only then is all of it reused.
  if (timed.depth > 0) streams.time(0, 1);
  // Touches all the memory that the timed runs will.
  streams.time(std::max(options.prompt_tokens, 1), 1);
  Benchmark result;
  const double count = options.streams;
  for (int repetition = 0; repetition < options.repetitions; ++repetition) {
    if (options.prompt_tokens > 0)
      result.prefill_tok_s.push_back(count * options.prompt_tokens / streams.time(options.prompt_tokens, 1));
    if (options.new_tokens > 0)
      result.decode_tok_s.push_back(count * options.new_tokens / streams.time(1, options.new_tokens));
  }
  const std::int64_t mean_length = timed.depth + (options.new_tokens + 1) / 2;
  const compiler::PageShape& shape = model.engine->executor().capacity().shape;
  const std::uint64_t group_tokens =
      shape.lasting_groups * mean_length + shape.window_groups * std::min(mean_length, shape.window);
  result.decode_bytes_per_step =
      model.streamed_bytes +
      options.streams * (group_tokens * info().kv_bytes_per_token / shape.groups() + info().state_bytes);
  return result;
}

}  // namespace pestle
