// Packs whole texts into steps, with no padding.
#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "loading/encoder_state.hpp"

namespace pestle {
namespace {

/// Enough that a thread which reads all the weights by itself is still bound by arithmetic.
constexpr std::int64_t max_lane_tokens = 256;

void append(engine::Batch& batch, const text::EncoderInput& input, std::int64_t unpooled,
            std::optional<TokenId> padding_id) {
  const auto first = static_cast<std::int32_t>(batch.token_ids.size());
  const auto count = static_cast<std::int32_t>(input.ids.size());
  batch.segments.push_back({.first_token = first, .tokens = count});
  batch.output_indices.push_back(first +
                                 static_cast<std::int32_t>(std::min<std::int64_t>(unpooled, count - 1)));
  batch.token_ids.insert(batch.token_ids.end(), input.ids.begin(), input.ids.end());
  batch.token_types.insert(batch.token_types.end(), input.types.begin(), input.types.end());
  std::int32_t next_id = padding_id ? *padding_id + 1 : 0;
  for (std::int32_t position = 0; position < count; ++position) {
    batch.positions.push_back(position);
    batch.position_ids.push_back(input.ids[position] == padding_id ? *padding_id : next_id++);
  }
}

void normalize(std::span<float> row) {
  double squares = 0;
  for (const double value : row) squares += value * value;
  const double length = std::max(std::sqrt(squares), 1e-12);
  for (float& value : row) value = static_cast<float>(value / length);
}

/// One call's texts. If there are many short ones, each thread takes steps of its own, and so neither waits
/// for the others nor reads what they wrote. Otherwise the threads share each step.
class Pass {
 public:
  Pass(Encoder::State& state, std::span<const text::EncoderInput> inputs, std::int64_t unpooled,
       const Observer& caller, Encodings& result)
      : state_(state), inputs_(inputs), unpooled_(unpooled), caller_(caller), result_(result) {}

  void run() {
    std::vector<std::size_t> order(inputs_.size());
    std::iota(order.begin(), order.end(), 0);
    // With the longest first, the threads end together.
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t text) { return length_of(text); });
    Texts rest = order;
    std::int64_t tokens = tokens_of(rest);
    while (!rest.empty() && !suits_lanes(length_of(rest.front()), tokens)) {
      const Texts step = take(rest, state_.step_tokens);
      tokens -= tokens_of(step);
      const std::scoped_lock turn(state_.turns);
      run_step(*state_.executor, step);
    }
    std::vector<Texts> steps;
    for (; !rest.empty(); tokens -= tokens_of(steps.back()))
      steps.push_back(take(rest, std::clamp(tokens / (2 * threads_), lane_tokens_ / 4, lane_tokens_)));
    run_in_lanes(steps);
  }

 private:
  using Texts = std::span<const std::size_t>;

  std::int64_t length_of(std::size_t text) const { return std::ssize(inputs_[text].ids); }

  std::int64_t tokens_of(Texts texts) const {
    std::int64_t tokens = 0;
    for (const std::size_t text : texts) tokens += length_of(text);
    return tokens;
  }

  /// A long text would keep other callers waiting, and one with few beside it the other threads.
  bool suits_lanes(std::int64_t longest, std::int64_t tokens) const {
    return threads_ > 1 && longest <= 2 * lane_tokens_ &&
           tokens >= threads_ * std::max(lane_tokens_, 2 * longest);
  }

  /// At least one.
  Texts take(Texts& rest, std::int64_t budget) const {
    std::size_t count = 1;
    for (budget -= length_of(rest[0]); count < rest.size() && length_of(rest[count]) <= budget; ++count)
      budget -= length_of(rest[count]);
    return std::exchange(rest, rest.subspan(count)).first(count);
  }

  void run_step(engine::Executor& executor, Texts texts) {
    caller_.throw_if_cancelled();
    engine::Batch batch({});
    for (const std::size_t text : texts)
      append(batch, inputs_[text], unpooled_, state_.graph.body.padding_id);
    const std::span<const float> rows = executor.run(batch);
    for (std::size_t row = 0; row < texts.size(); ++row) {
      std::ranges::copy(executor.row(rows, row).first(result_.columns),
                        &result_.values[texts[row] * result_.columns]);
    }
  }

  /// Only the CPU has lanes.
  cpu::CpuDevice& host() const { return static_cast<cpu::CpuDevice&>(*state_.device); }

  engine::Executor& executor_of(int thread) {
    auto& [device, executor] = state_.lanes[thread];
    if (!executor) {
      device = host().without_threads();
      executor = std::make_unique<engine::Executor>(*device, state_.plan, *state_.executor);
    }
    return *executor;
  }

  /// Whoever else wants the model or its threads gets them when the running steps end.
  void run_in_lanes(const std::vector<Texts>& steps) {
    std::atomic<std::size_t> next = 0;
    std::vector<std::exception_ptr> failures(threads_);
    while (next < steps.size()) {
      const std::scoped_lock turn(state_.turns);
      host().repeat_on_each_thread([&](int thread) {
        const std::size_t step = next++;
        try {
          if (step < steps.size()) run_step(executor_of(thread), steps[step]);
        } catch (...) {
          failures[thread] = std::current_exception();
          next = steps.size();
        }
        return step < steps.size() && !state_.turns.is_wanted();
      });
    }
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
  }

  Encoder::State& state_;
  std::span<const text::EncoderInput> inputs_;
  std::int64_t unpooled_;
  const Observer& caller_;
  Encodings& result_;
  const std::int64_t threads_ = std::ssize(state_.lanes);
  const std::int64_t lane_tokens_ = std::min(max_lane_tokens, state_.step_tokens);
};

}  // namespace

Encodings Encoder::State::run(std::span<const text::EncoderInput> inputs, std::int64_t unpooled,
                              const EncoderOptions& options) {
  Encodings result{.columns = options.dimensions.value_or(static_cast<int>(graph.dimensions))};
  result.values.resize(inputs.size() * result.columns);
  const Observer caller{.cancel = options.cancel};
  Pass(*this, inputs, unpooled, caller, result).run();
  const bool shortens = options.dimensions && result.columns < executor->result_columns();
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::span<float> row = std::span(result.values).subspan(index * result.columns, result.columns);
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); }))
      fail("input {}: the result is NaN or infinite; the weights are damaged", index);
    if (shortens && graph.normalized) normalize(row);
    result.tokens.push_back(static_cast<int>(inputs[index].ids.size()));
    if (inputs[index].truncated) result.truncated.push_back(static_cast<std::int64_t>(index));
  }
  return result;
}

}  // namespace pestle
