#include "loading/draft.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/stopwatch.hpp"
#include "loading/plan_options.hpp"

namespace pestle {
namespace {

/// Models of one family often differ in a few special tokens, which costs only the guesses of those.
constexpr double max_differing_tokens = 0.01;

}  // namespace

DraftChoice::DraftChoice(const CompiledModel& target, const device::Device& device,
                         const LoadOptions& options) {
  LoadOptions own = options;
  if (options.draft == "ngram") {
    kind_ = Kind::ngram;
  } else if (options.draft == "self" && options.quant == "q4") {
    options.observer.warn("--draft self is not used: the model has 4 bits already");
  } else if (options.draft == "self") {
    kind_ = Kind::self;
    own.quant = "q4";
    // It reads the target's pages.
    own.kv = kv_name(options);
    compiled_ = compile_model(target.info.folder, device, own, target.plan.options.shard);
  } else if (!options.draft.empty() && target.plan.options.shard.rank == 0) {
    kind_ = Kind::model;
    own.context.reset();
    own.lora.clear();
    compiled_ = compile_model(find_supported_model(options.draft, options.observer), device, own);
  }
  // A 4-bit copy of unquantized weights is always worth trying, whatever one rank's share of it suggests.
  if (kind_ == Kind::model || (kind_ == Kind::self && target.plan.options.weight_bits != 0)) {
    relative_size_ = static_cast<double>(compiled_->streamed_bytes) /
                     static_cast<double>(std::max<std::uint64_t>(target.streamed_bytes, 1));
  }
}

std::int64_t DraftChoice::fixed_bytes() const {
  return compiled_ ? compiled_->plan.weight_bytes + compiled_->plan.arena_bytes : 0;
}

std::int64_t DraftChoice::page_bytes() const { return kind_ == Kind::model ? compiled_->plan.page_bytes : 0; }

std::int64_t DraftChoice::state_pages() const {
  return kind_ == Kind::model ? engine::Capacity::of(compiled_->plan, 0).state_pages() : 0;
}

void DraftChoice::check_tokens(const text::Tokenizer& target) const {
  if (kind_ != Kind::model) return;
  const text::Tokenizer own = text::Tokenizer::load(compiled_->info.folder);
  const auto common = static_cast<TokenId>(std::min(own.size(), target.size()));
  std::int64_t differing = 0;
  for (TokenId id = 0; id < common; ++id) {
    if (!own.is_special(id) && !target.is_special(id) && own.token_bytes(id) != target.token_bytes(id))
      ++differing;
  }
  if (static_cast<double>(differing) <= max_differing_tokens * common) return;
  fail(
      "{} cannot be the draft: {} of its {} token ids mean something else to the model; choose one with the "
      "same tokenizer, or --draft self",
      compiled_->info.folder.string(), differing, own.size());
}

void DraftChoice::attach_to(engine::Engine& engine, device::Device& device, const Observer& observer) const {
  if (kind_ == Kind::none) return;
  engine::Speculator::Clock now;
  if (!is_left_out("pacing")) now = [since = Stopwatch()] { return since.seconds(); };
  engine.speculate_with(make_drafter(engine, device, observer), std::move(now));
}

std::unique_ptr<engine::Drafter> DraftChoice::make_drafter(engine::Engine& engine, device::Device& device,
                                                           const Observer& observer) const {
  if (kind_ == Kind::ngram) return engine::make_ngram_drafter();
  if (kind_ == Kind::self) {
    return engine::make_self_drafter(engine.executor(), engine.pages(), compiled_->plan, relative_size_,
                                     observer, engine.followers());
  }
  return engine::make_model_drafter(device, compiled_->plan, compiled_->info.context,
                                    engine.executor().capacity().pages, relative_size_, observer);
}

}  // namespace pestle
