// A draft samples with the reply's own options and noise, so it tends to pick the token that the model will
// pick, at any temperature.
#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "engine/disk/disk_pages.hpp"
#include "engine/scheduler.hpp"
#include "engine/speculation/drafter.hpp"

namespace pestle::engine {
namespace {

/// How far ahead of the runner-up a guess must be, in logits, for each level of confidence above the first.
constexpr std::array<float, confidence_levels - 1> leads{0.05F, 0.12F, 0.25F, 0.5F, 1, 2, 4};

class SelfDrafter final : public Drafter {
 public:
  SelfDrafter(const Executor& target, const PagePool& pages, const compiler::Plan& plan, double usual_cost,
              const Observer& observer, Followers* followers)
      : pages_(pages),
        followers_(followers),
        executor_(target, plan, observer),
        batch_(executor_.capacity()),
        sampler_(executor_.result_columns()),
        usual_cost_(usual_cost) {}

  Acceptance usual_acceptance() const override {
    return {{0.5, 0.55, 0.6, 0.83, 0.95, 0.98, 0.99, 0.995}, 0.87};
  }

  double usual_cost() const override { return usual_cost_; }

  bool guess(std::span<Draft> drafts) override {
    batch_.clear();
    auto ready =
        drafts | std::views::filter([](const Draft& draft) { return draft.sequence->fits_journal(); });
    if (ready.empty()) return false;
    for (Draft& draft : ready) {
      const std::int64_t last = draft.sequence->length() - 1;
      draft.sequence->add_to(batch_, {last + 1 - std::exchange(draft.unread, 0), last + 1}, last, pages_);
    }
    if (followers_ != nullptr) followers_->run(batch_, 0, true);
    const std::span<const float> logits = executor_.run(batch_);
    std::int64_t row = 0;
    for (Draft& draft : ready) sample_guess(sampler_, executor_.row(logits, row++), draft);
    return true;
  }

 private:
  const PagePool& pages_;
  Followers* followers_;
  Executor executor_;
  Batch batch_;
  Sampler sampler_;
  double usual_cost_;
};

/// Keeps a twin of each sequence, which is brought up to date only when a guess is wanted.
class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(device::Device& device, const compiler::Plan& plan, std::int64_t context, std::int64_t pages,
               double usual_cost, const Observer& observer, DiskCache* disk, const std::string& identity)
      : executor_(device, plan, pages, observer),
        scheduler_(executor_.capacity()),
        sampler_(executor_.result_columns()),
        max_length_(std::min(context, scheduler_.max_length())),
        usual_cost_(usual_cost) {
    if (disk != nullptr) keep_pages_on_disk(scheduler_, executor_, plan, *disk, identity);
  }

  Acceptance usual_acceptance() const override { return other_models_acceptance; }

  double usual_cost() const override { return usual_cost_; }

  std::int64_t backlog(const Sequence& sequence) const override {
    return sequence.length() - twins_.at(&sequence)->cached;
  }

  void begin(const Sequence& sequence, std::int64_t final_length) override {
    Sequence& twin = scheduler_.add({}, 0, std::min(final_length, max_length_), sequence.sharing);
    twin.prompt_length = sequence.prompt_length;
    twin.may_guess = true;
    twins_.emplace(&sequence, &twin);
  }

  void end(const Sequence& sequence) override {
    if (const auto entry = twins_.extract(&sequence)) scheduler_.finish(*entry.mapped());
  }

  bool guess(std::span<Draft> drafts) override {
    for (const Draft& draft : drafts) update_twin(*draft.sequence);
    scheduler_.plan();
    executor_.copy_frames(scheduler_.copies());
    const Batch& batch = scheduler_.take_batch();
    if (batch.token_ids.empty()) return false;
    const std::span<const float> logits = executor_.run(batch);
    std::int64_t row = 0;
    for (const auto& [twin, position] : scheduler_.outputs()) {
      const auto draft =
          std::ranges::find(drafts, twin, [&](const Draft& each) { return twins_.at(each.sequence); });
      if (draft != drafts.end() && position + 1 == draft->sequence->length())
        sample_guess(sampler_, executor_.row(logits, row), *draft);
      ++row;
    }
    // After a run of right guesses a twin is two tokens behind.
    return batch.token_ids.size() <= 2 * drafts.size();
  }

 private:
  void update_twin(const Sequence& sequence) {
    Sequence& twin = *twins_.at(&sequence);
    const auto [old_tokens, new_tokens] =
        std::mismatch(twin.tokens.begin() + twin.settled(), twin.tokens.end(),
                      sequence.tokens.begin() + twin.settled(), sequence.tokens.end());
    const auto is_foreign = [&](TokenId token) { return token >= executor_.result_columns(); };
    if (sequence.length() > max_length_ || std::any_of(new_tokens, sequence.tokens.end(), is_foreign)) {
      // Logits that it still owes would be sampled with a history that it cannot read.
      twin.first_output = twin.length();
      return;
    }
    twin.first_output = sequence.length() - 1;
    twin.cached = std::min({twin.cached, twin.first_output, old_tokens - twin.tokens.begin()});
    twin.tokens.erase(old_tokens, twin.tokens.end());
    twin.tokens.insert(twin.tokens.end(), new_tokens, sequence.tokens.end());
    twin.guesses = sequence.guesses;
  }

  Executor executor_;
  Scheduler scheduler_;
  Sampler sampler_;
  std::int64_t max_length_;
  double usual_cost_;
  std::unordered_map<const Sequence*, Sequence*> twins_;
};

}  // namespace

void sample_guess(Sampler& sampler, std::span<const float> logits, Draft& draft) {
  float lead = 0;
  if (!draft.allowed.empty()) logits = logits.first(std::min(logits.size(), 64 * draft.allowed.size()));
  draft.token = sampler.sample(logits, draft.sequence->tokens, *draft.sampling, draft.allowed, &lead);
  draft.confidence = static_cast<int>(std::ranges::upper_bound(leads, lead) - leads.begin());
}

std::unique_ptr<Drafter> make_self_drafter(const Executor& target, const PagePool& pages,
                                           const compiler::Plan& plan, double usual_cost,
                                           const Observer& observer, Followers* followers) {
  return std::make_unique<SelfDrafter>(target, pages, plan, usual_cost, observer, followers);
}

std::unique_ptr<Drafter> make_model_drafter(device::Device& device, const compiler::Plan& plan,
                                            std::int64_t context, std::int64_t pages, double usual_cost,
                                            const Observer& observer, DiskCache* disk,
                                            const std::string& identity) {
  return std::make_unique<ModelDrafter>(device, plan, context, pages, usual_cost, observer, disk, identity);
}

}  // namespace pestle::engine
