// What `LoadOptions::draft` names.
#pragma once

#include <memory>
#include <optional>

#include "engine/engine.hpp"
#include "loading/model_compilation.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle {

class DraftChoice {
 public:
  /// Finds and compiles the draft, if it is a model. Beside a split model, a copy of it is split alike, and
  /// another model runs whole on rank 0. Unless the model `is_alone` in its process, `auto` makes no copy.
  DraftChoice(const CompiledModel& target, const device::Device& device, const LoadOptions& options,
              bool is_alone);

  /// Its weights and working memory.
  std::int64_t fixed_bytes() const;
  /// What it needs beside each of the target's pages.
  std::int64_t page_bytes() const;
  /// How many of its own pages one sequence's recurrent state takes.
  std::int64_t state_pages() const;

  /// Null unless it is a copy of the model, which reads the model's own pages.
  const compiler::Plan* copy() const { return kind_ == Kind::self ? &compiled_->plan : nullptr; }

  /// Throws if the draft's tokens are not the target's.
  void check_tokens(const text::Tokenizer& target) const;
  void attach_to(engine::Engine& engine, const CompiledModel& target, device::Device& device,
                 const Observer& observer) const;

 private:
  enum class Kind : std::uint8_t { none, ngram, fitted, tuned, predictor, self, model };

  Kind choose_automatically(const CompiledModel& target, const device::Device& device,
                            const LoadOptions& options, bool is_alone);
  std::unique_ptr<engine::Drafter> make_drafter(engine::Engine& engine, const CompiledModel& target,
                                                device::Device& device, const Observer& observer) const;

  Kind kind_ = Kind::none;
  bool is_automatic_ = false;
  std::optional<CompiledModel> compiled_;
  std::optional<compiler::Plan> predictor_;
  std::filesystem::path tuned_guesses_;
  double relative_size_ = 0;
};

}  // namespace pestle
