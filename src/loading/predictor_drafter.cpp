// A checkpoint's own prediction head. It reads the reply alone, since the model computes no hidden state for
// the rest of a prompt, and none at all for one that is found in the prefix cache.
#include "loading/predictor_drafter.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "blas/product.hpp"
#include "cpu/matrix_packer.hpp"
#include "loading/model_compilation.hpp"

namespace pestle {
namespace {

/// With more replies than this, a step has no time to spare for guesses.
constexpr std::int64_t max_replies = 16;
/// When it has read so much of a reply, it starts afresh.
constexpr std::int64_t reply_pages = 16;
constexpr std::int64_t reply_tokens = reply_pages * device::page_tokens;
/// And so it does when it has fallen this far behind.
constexpr std::int64_t max_unread = 64;
constexpr std::int64_t step_tokens = 2 * max_unread;

/// Ids rise as tokens get rarer, and the head is most of a guess's cost. So it is read only up to twice the
/// id that nearly all the latest tokens are below.
std::int64_t likely_vocabulary(const engine::Draft& draft, std::int64_t vocabulary) {
  if (!draft.allowed.empty()) return vocabulary;
  std::array<TokenId, 128> latest{};
  const std::vector<TokenId>& tokens = draft.sequence->tokens;
  std::copy(tokens.end() - std::min(std::ssize(tokens), std::ssize(latest)), tokens.end(), latest.begin());
  auto* const high = latest.end() - latest.size() / 16;
  std::ranges::nth_element(latest, high);
  return std::min(vocabulary, std::max<std::int64_t>(2 * std::int64_t{*high}, 32768));
}

class PredictorDrafter final : public engine::Drafter {
 public:
  PredictorDrafter(const compiler::Plan& plan, const device::Embed& embed, const device::Linear& head,
                   const engine::Executor& target, cpu::CpuDevice& device, const Observer& observer)
      : target_(target),
        device_(device),
        hidden_(head.x),
        table_(cpu::packed_in(target.weights(), embed.table)),
        head_(cpu::packed_in(target.weights(), head.streamed())),
        width_(head_.layout.inputs),
        vocabulary_(head_.layout.outputs),
        executor_(device, plan, max_replies * reply_pages, observer),
        batch_(executor_.capacity()),
        sampler_(vocabulary_),
        inputs_(step_tokens * 2 * width_),
        arrays_{reinterpret_cast<std::byte*>(inputs_.data())},
        groups_(max_replies * head_.layout.input_room()),
        logits_(max_replies * vocabulary_ * sizeof(float)) {
    executor_.use_arrays(arrays_);
    for (Track& track : tracks_) {
      track.states.resize(max_unread * width_);
      std::iota(track.frames.begin(), track.frames.end(), (&track - tracks_.data()) * reply_pages);
    }
    asked_.reserve(max_replies);
  }

  engine::Acceptance usual_acceptance() const override { return engine::other_models_acceptance; }

  void end(const engine::Sequence& sequence) override {
    if (Track* track = find(&sequence)) track->sequence = nullptr;
  }

  void settle(const engine::Sequence& sequence, Range rows) override {
    Track* track = find(&sequence);
    const bool goes_on = track != nullptr && track->unread + rows.size() <= max_unread;
    if (track == nullptr) track = find(nullptr);
    if (track == nullptr) return;
    if (!goes_on) track->read = track->unread = 0;
    track->sequence = &sequence;
    track->guesses = 0;
    for (std::int64_t row = rows.begin; row < rows.end; ++row)
      target_.read_row(hidden_, row, std::span(track->states).subspan(track->unread++ * width_, width_));
  }

  bool guess(std::span<engine::Draft> drafts) override {
    batch_.clear();
    asked_.clear();
    for (engine::Draft& draft : drafts) {
      if (Track* track = find(draft.sequence); track != nullptr && add_rows(*track)) asked_.push_back(&draft);
    }
    if (asked_.empty()) return false;
    const std::span<const float> states = executor_.run(batch_);
    const std::span<float> logits = score(states);
    for (std::int64_t row = 0; row < std::ssize(asked_); ++row) {
      std::ranges::copy(executor_.row(states, row), find(asked_[row]->sequence)->states.begin());
      sample_guess(sampler_, logits.subspan(row * vocabulary_, vocabulary_), *asked_[row]);
    }
    return batch_.token_ids.size() <= blas::tile_rows * asked_.size();
  }

 private:
  struct Track {
    const engine::Sequence* sequence = nullptr;
    std::array<engine::FrameId, reply_pages> frames{};
    std::int64_t read = 0;     ///< Settled tokens whose keys and values it has.
    std::int64_t unread = 0;   ///< Those that follow.
    std::int64_t guesses = 0;  ///< That it has made since.
    /// The hidden state before each unread token, or before its own last guess.
    std::vector<float> states;
  };

  Track* find(const engine::Sequence* sequence) {
    auto* const found = std::ranges::find(tracks_, sequence, &Track::sequence);
    return found == tracks_.end() ? nullptr : found;
  }

  /// Returns false if it cannot guess, as after a guess from elsewhere, for which it has no hidden state.
  bool add_rows(Track& track) {
    const std::int64_t rows = track.guesses == 0 ? track.unread : 1;
    const std::int64_t first_row = std::ssize(batch_.token_ids);
    if (track.guesses != track.sequence->guesses || rows == 0 || first_row + rows > step_tokens) return false;
    if (track.guesses == 0 && track.read + 2 * max_unread > reply_tokens) track.read = 0;
    track.read += std::exchange(track.unread, 0);
    const std::span<const TokenId> tokens =
        std::span(track.sequence->tokens).last(track.read + track.guesses++);
    batch_.append(tokens, std::ssize(tokens) - rows, std::ssize(tokens) - 1);
    batch_.long_flags.resize(batch_.token_ids.size());
    batch_.list(std::span(track.frames).first(engine::pages_for(std::ssize(tokens))));
    for (std::int64_t row = 0; row < rows; ++row) {
      float* const input = &inputs_[(first_row + row) * 2 * width_];
      unpack_row(table_, batch_.token_ids[first_row + row], input);
      std::copy_n(&track.states[row * width_], width_, input + width_);
    }
    return true;
  }

  std::span<float> score(std::span<const float> states) {
    const std::span logits(reinterpret_cast<float*>(logits_.data()), asked_.size() * vocabulary_);
    blas::Product product{.rows = std::ssize(asked_),
                          .x = states.data(),
                          .x_stride = width_,
                          .weights = head_,
                          .out = logits.data(),
                          .out_stride = vocabulary_,
                          .groups = groups_.data()};
    std::int64_t& outputs = product.weights.layout.outputs;
    outputs = 0;
    for (const engine::Draft* draft : asked_)
      outputs = std::max(outputs, likely_vocabulary(*draft, vocabulary_));
    device_.with_threads([&](ThreadPool& pool) { multiply(product, device_.isa(), pool); });
    for (std::int64_t row = 0; row < product.rows; ++row) {
      std::ranges::fill(logits.subspan(row * vocabulary_ + outputs, vocabulary_ - outputs),
                        -std::numeric_limits<float>::infinity());
    }
    return logits;
  }

  const engine::Executor& target_;
  cpu::CpuDevice& device_;
  device::Operand hidden_;
  blas::PackedMatrix table_;
  blas::PackedMatrix head_;
  std::int64_t width_;
  std::int64_t vocabulary_;
  engine::Executor executor_;
  engine::Batch batch_;
  engine::Sampler sampler_;
  std::array<Track, max_replies> tracks_;

  std::vector<engine::Draft*> asked_;
  std::vector<float> inputs_;
  std::array<std::byte*, 1> arrays_;
  std::vector<blas::InputGroup> groups_;
  PageMemory logits_;
};

}  // namespace

compiler::Plan compile_predictor(const ir::Value& predictor, const device::Device& device) {
  compiler::Plan plan = compile_graph(predictor, device,
                                      {.max_tokens = step_tokens,
                                       .max_outputs = max_replies,
                                       .cache_type = device::CacheType::q8,
                                       .weight_bits = 4});
  for (device::WeightSource& source : plan.weights) source.variant += " predictor";
  return plan;
}

std::int64_t predictor_bytes(const compiler::Plan& predictor) {
  return predictor.weight_bytes + predictor.arena_bytes + max_replies * reply_pages * predictor.page_bytes;
}

std::unique_ptr<engine::Drafter> make_predictor_drafter(const compiler::Plan& predictor,
                                                        const compiler::Plan& target_plan,
                                                        const engine::Executor& target,
                                                        cpu::CpuDevice& device, const Observer& observer) {
  const auto embed = std::ranges::find_if(target_plan.kernels, [](const device::Kernel& kernel) {
    return std::holds_alternative<device::Embed>(kernel.operation);
  });
  return std::make_unique<PredictorDrafter>(predictor, std::get<device::Embed>(embed->operation),
                                            target_plan.head.value(), target, device, observer);
}

}  // namespace pestle
