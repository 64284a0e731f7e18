#include "loading/draft.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "base/topology.hpp"
#include "device/weight_cache.hpp"
#include "formats/paths.hpp"
#include "loading/address_room.hpp"
#include "loading/fitted_drafter.hpp"
#include "loading/model_files.hpp"
#include "loading/plan_options.hpp"
#include "loading/predictor_drafter.hpp"
#include "loading/prefix_cache.hpp"

namespace pestle {
namespace {

/// Models of one family often differ in a few special tokens, which costs only the guesses of those.
constexpr double max_differing_tokens = 0.01;

/// A model that reads less for a token is quick as it is, and would only start later with a copy.
constexpr std::uint64_t least_bytes_for_copy = 512 << 20;

CompiledModel compile_copy(const CompiledModel& target, const device::Device& device, LoadOptions options) {
  options.quant = "q4";
  // It reads the target's pages.
  options.kv = name_of(target.plan.options.cache_type);
  options.observer.on_warning = nullptr;
  return compile_model(target.info.folder, device, options, target.plan.options.shard);
}

/// The copy must be made only once, and must take no memory that the KV cache or anything else is likely to
/// want.
bool should_copy(const CompiledModel& target, const cpu::CpuDevice& device) {
  if (device.options().cache_directory.empty()) return false;
  if (target.plan.options.bits() < 16 || target.plan.options.shard.ranks > 1 ||
      target.streamed_bytes < least_bytes_for_copy)
    return false;
  const auto bytes = static_cast<std::uint64_t>(target.plan.weight_bytes);
  return !address_space_cap() && 2 * bytes < std::min(device.memory_bytes(), free_memory_bytes()) &&
         device::has_room_for_cache(device.options().cache_directory, target.plan.weight_bytes * 4 / 3);
}

/// It may take a quarter of what the model leaves, which is otherwise for the KV cache.
bool has_room_beside(const CompiledModel& target, std::int64_t bytes, const device::Device& device) {
  const std::int64_t room =
      std::min(static_cast<std::int64_t>(device.memory_bytes()), AddressRoom(device).bytes());
  return 4 * bytes < room - target.plan.weight_bytes - target.plan.arena_bytes;
}

}  // namespace

DraftChoice::DraftChoice(const CompiledModel& target, const device::Device& device,
                         const LoadOptions& options, bool is_alone) {
  if (options.draft == "auto") {
    is_automatic_ = true;
    kind_ = choose_automatically(target, device, options, is_alone);
  } else if (options.draft == "ngram") {
    kind_ = Kind::ngram;
  } else if (options.draft == "self" && target.plan.options.bits() <= 4) {
    options.observer.warn(
        fmt::format("--draft self is not used: the model has {} bits already", target.plan.options.bits()));
  } else if (options.draft == "self" && target.has_fixed_codes) {
    options.observer.warn("--draft self is not used: the model is quantized already");
  } else if (options.draft == "self") {
    kind_ = Kind::self;
    compiled_ = compile_copy(target, device, options);
  } else if (names_draft_model(options) && target.plan.options.shard.rank == 0) {
    kind_ = Kind::model;
    LoadOptions own = options;
    own.context.reset();
    own.lora.clear();
    compiled_ = compile_model(find_supported_model(options.draft, options.observer), device, own);
    if (target.encoder || compiled_->encoder)
      reject_argument(
          "an encoder-decoder cannot have another model as its draft, or be one; try --draft self");
  }
  // A 4-bit copy of unquantized weights is always worth trying, whatever one rank's share of it suggests.
  if (kind_ == Kind::model || (kind_ == Kind::self && target.plan.options.bits() < 16)) {
    relative_size_ = static_cast<double>(compiled_->streamed_bytes) /
                     static_cast<double>(std::max<std::uint64_t>(target.streamed_bytes, 1));
  }
}

DraftChoice::Kind DraftChoice::choose_automatically(const CompiledModel& target, const device::Device& device,
                                                    const LoadOptions& options, bool is_alone) {
  const auto* cpu = dynamic_cast<const cpu::CpuDevice*>(&device);
  if (cpu == nullptr || !target.plan.head || is_left_out("fusion")) return Kind::ngram;
  try {
    if (is_alone && should_copy(target, *cpu)) {
      compiled_ = compile_copy(target, device, options);
      return Kind::self;
    }
    if (target.predictor && target.plan.options.shard.ranks == 1) {
      predictor_ = compile_predictor(target.predictor, device);
      if (has_room_beside(target, predictor_bytes(*predictor_), device)) return Kind::predictor;
      predictor_.reset();
    }
  } catch (const Error& error) {
    // Weights that cannot be quantized cost only their guesses.
    if (error.kind() == Error::Kind::cancelled) throw;
  }
  if (!target.own_tensors.empty()) return Kind::fitted;
  if (cpu->options().cache_directory.empty()) return Kind::ngram;
  tuned_guesses_ = tuned_guesses_file(cpu->options().cache_directory, target.plan);
  return is_file(tuned_guesses_) ? Kind::tuned : Kind::ngram;
}

std::int64_t DraftChoice::fixed_bytes() const {
  if (predictor_) return predictor_bytes(*predictor_);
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

void DraftChoice::attach_to(engine::Engine& engine, const CompiledModel& target, device::Device& device,
                            const Observer& observer) const {
  if (kind_ == Kind::none) return;
  engine::Speculator::Clock now;
  if (!is_left_out("pacing")) now = [since = Stopwatch()] { return since.seconds(); };
  std::unique_ptr<engine::Drafter> drafter;
  try {
    drafter = make_drafter(engine, target, device, observer);
    if (is_automatic_ && kind_ != Kind::ngram) drafter = engine::behind_ngrams(std::move(drafter));
  } catch (const Error& error) {
    // Nobody asked for these, and only a stored model's own tensors must be sound.
    if (error.kind() == Error::Kind::cancelled || !is_automatic_ || kind_ == Kind::fitted) throw;
    observer.warn(fmt::format("guessing from the context alone: {}", error.what()));
    drafter = engine::make_ngram_drafter();
  }
  engine.speculate_with(std::move(drafter), std::move(now));
}

std::unique_ptr<engine::Drafter> DraftChoice::make_drafter(engine::Engine& engine,
                                                           const CompiledModel& target,
                                                           device::Device& device,
                                                           const Observer& observer) const {
  if (kind_ == Kind::ngram) return engine::make_ngram_drafter();
  if (kind_ == Kind::fitted || kind_ == Kind::tuned) {
    return make_fitted_drafter(
        kind_ == Kind::fitted ? target.own_tensors : read_tuned_guesses(tuned_guesses_),
        target.plan.head.value(), engine.executor(), dynamic_cast<cpu::CpuDevice&>(device));
  }
  if (kind_ == Kind::predictor) {
    return make_predictor_drafter(predictor_.value(), target.plan, engine.executor(),
                                  dynamic_cast<cpu::CpuDevice&>(device), observer);
  }
  if (kind_ == Kind::self) {
    return engine::make_self_drafter(engine.executor(), engine.pages(), compiled_->plan, relative_size_,
                                     observer, engine.followers());
  }
  engine::DiskCache* const disk = engine.disk_cache();
  return engine::make_model_drafter(device, compiled_->plan, compiled_->info.context,
                                    engine.executor().capacity().pages, relative_size_, observer, disk,
                                    disk != nullptr ? describe_bits(*compiled_, device) : "");
}

}  // namespace pestle
