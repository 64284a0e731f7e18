#include "api/states.hpp"
#include "base/error.hpp"
#include "requests/generation.hpp"
#include "requests/scoring.hpp"

namespace pestle {

Model Model::load(std::string_view model, const LoadOptions& options) {
  return State::wrap(load_decoder(model, options));
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

const ModelInfo& Model::info() const { return state_->loaded->info; }
const Tokenizer& Model::tokenizer() const { return state_->tokenizer; }

Completion Model::generate(std::span<const TokenId> prompt, const GenerateOptions& options,
                           const TextCallback& on_text) {
  return std::move(
      complete(*state_->loaded, {std::vector(prompt.begin(), prompt.end())}, options, on_text).front());
}

Completion Model::generate(std::string_view prompt, const GenerateOptions& options,
                           const TextCallback& on_text) {
  return generate(tokenizer().picture_prompt(prompt, options.pictures).ids, options, on_text);
}

std::vector<Completion> Model::generate_batch(std::span<const std::vector<TokenId>> prompts,
                                              const GenerateOptions& options) {
  return complete(*state_->loaded, {prompts.begin(), prompts.end()}, options, {});
}

Completion Model::chat(std::span<const Message> messages, const GenerateOptions& options,
                       const TextCallback& on_text) {
  if (!options.pictures.empty()) reject_argument("a chat's pictures go in its messages, not in its options");
  ChatPrompt prompt = tokenizer().chat_prompt(messages);
  GenerateOptions own = options;
  own.pictures = std::move(prompt.pictures);
  return generate(prompt.ids, own, on_text);
}

Score Model::score(std::span<const TokenId> ids, const ScoreOptions& options) {
  LoadedModel* reference = options.reference == nullptr ? nullptr : options.reference->state_->loaded.get();
  return score_tokens(*state_->loaded, reference, ids, options);
}

}  // namespace pestle
