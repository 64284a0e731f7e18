#include "requests/encoder_steps.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "loading/loaded_encoder.hpp"

namespace pestle {
namespace {

/// Enough that a thread which reads all the weights by itself is still bound by arithmetic.
constexpr std::int64_t max_lane_tokens = 256;

void append(engine::Batch& batch, const text::EncoderInput& input, std::int64_t unpooled,
            const models::EncoderGraph& graph) {
  const std::optional<TokenId> padding_id = graph.body.padding_id;
  const std::int64_t count = std::ssize(input.ids);
  const std::int64_t first_output = std::ssize(batch.token_ids) + std::min(unpooled, count - 1);
  for (std::int64_t i = 0; i < (graph.kind == ModelKind::token_classifier ? count : 1); ++i)
    batch.output_indices.push_back(static_cast<std::int32_t>(first_output + i));
  batch.append(input.ids, 0, count);
  batch.token_types.insert(batch.token_types.end(), input.types.begin(), input.types.end());
  batch.long_flags.resize(batch.token_ids.size());
  std::int32_t next_id = padding_id ? *padding_id + 1 : 0;
  for (const TokenId id : input.ids) batch.position_ids.push_back(id == padding_id ? id : next_id++);
}

/// One batch's texts. If there are many short ones, each thread takes steps of its own, and so neither waits
/// for the others nor reads what they wrote. Otherwise the threads share each step.
class Pass {
 public:
  using Texts = std::span<const EncoderRow* const>;

  Pass(LoadedEncoder& encoder, FunctionRef<void()> check) : encoder_(encoder), check_(check) {}

  void run(Texts texts) {
    std::vector order(texts.begin(), texts.end());
    // With the longest first, the threads end together.
    std::ranges::stable_sort(order, std::greater(), length_of);
    Texts rest = order;
    std::int64_t tokens = tokens_of(rest);
    while (!rest.empty() && !suits_lanes(length_of(rest.front()), tokens)) {
      const Texts step = take(rest, encoder_.step_tokens);
      tokens -= tokens_of(step);
      const std::scoped_lock turn(encoder_.turns);
      run_step(*encoder_.executor, step);
    }
    std::vector<Texts> steps;
    for (; !rest.empty(); tokens -= tokens_of(steps.back()))
      steps.push_back(take(rest, std::clamp(tokens / (2 * threads_), lane_tokens_ / 4, lane_tokens_)));
    run_in_lanes(steps);
  }

 private:
  static std::int64_t length_of(const EncoderRow* text) { return std::ssize(text->input.ids); }

  static std::int64_t tokens_of(Texts texts) {
    std::int64_t tokens = 0;
    for (const EncoderRow* text : texts) tokens += length_of(text);
    return tokens;
  }

  /// A long text would keep other callers waiting, and one with few beside it the other threads.
  bool suits_lanes(std::int64_t longest, std::int64_t tokens) const {
    return threads_ > 1 && longest <= 2 * lane_tokens_ &&
           tokens >= threads_ * std::max(lane_tokens_, 2 * longest);
  }

  /// At least one.
  static Texts take(Texts& rest, std::int64_t budget) {
    std::size_t count = 1;
    for (budget -= length_of(rest[0]); count < rest.size() && length_of(rest[count]) <= budget; ++count)
      budget -= length_of(rest[count]);
    return std::exchange(rest, rest.subspan(count)).first(count);
  }

  void run_step(engine::Executor& executor, Texts texts) {
    check_();
    engine::Batch batch({});
    for (const EncoderRow* text : texts) append(batch, text->input, text->unpooled, encoder_.graph);
    const std::span<const float> rows = executor.run(batch);
    std::int64_t row = 0;
    for (const EncoderRow* text : texts) {
      const std::size_t columns = std::min<std::size_t>(text->values.size(), executor.result_columns());
      for (std::size_t done = 0; done < text->values.size(); done += columns)
        std::copy_n(executor.row(rows, row++).begin(), columns, &text->values[done]);
    }
  }

  /// Only the CPU has lanes.
  cpu::CpuDevice& host() const { return static_cast<cpu::CpuDevice&>(*encoder_.device); }

  engine::Executor& executor_of(int thread) {
    auto& [device, executor] = encoder_.lanes[thread];
    if (!executor) {
      device = host().without_threads();
      executor = std::make_unique<engine::Executor>(*device, encoder_.plan, *encoder_.executor);
    }
    return *executor;
  }

  /// Whoever else wants the model or its threads gets them when the running steps end.
  void run_in_lanes(const std::vector<Texts>& steps) {
    std::atomic<std::size_t> next = 0;
    std::vector<std::exception_ptr> failures(threads_);
    while (next < steps.size()) {
      const std::scoped_lock turn(encoder_.turns);
      host().repeat_on_each_thread([&](int thread) {
        const std::size_t step = next++;
        try {
          if (step < steps.size()) run_step(executor_of(thread), steps[step]);
        } catch (...) {
          failures[thread] = std::current_exception();
          next = steps.size();
        }
        return step < steps.size() && !encoder_.turns.is_wanted();
      });
    }
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
  }

  LoadedEncoder& encoder_;
  FunctionRef<void()> check_;
  const std::int64_t threads_ = std::ssize(encoder_.lanes);
  const std::int64_t lane_tokens_ = std::min(max_lane_tokens, encoder_.step_tokens);
};

}  // namespace

void run_rows(LoadedEncoder& encoder, std::span<const EncoderRow* const> rows, FunctionRef<void()> check) {
  Pass(encoder, check).run(rows);
}

}  // namespace pestle
