#include "pestle/tokenizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/conversation_prompt.hpp"
#include "api/picture_prompts.hpp"
#include "api/states.hpp"
#include "base/utf8.hpp"
#include "formats/model_folder.hpp"
#include "text/conversation/chat_messages.hpp"

namespace pestle {
namespace {

ChatPrompt encode_chat(const Tokenizer::State& state, text::RenderedChat chat, const ChatOptions& options) {
  expand_placeholders(state, chat);
  // The template writes BOS where the model wants one, so the post-processor must not add another.
  text::EncodeOptions encoding{.add_special_tokens = false,
                               .observer = &state.observer,
                               .max_ids = options.max_tokens,
                               .is_markup = chat.is_markup};
  if (!options.parse_special) encoding.literal = chat.from_request;
  std::vector<TokenId> ids = state.pipeline.encode(chat.text, encoding);
  return {.text = std::move(chat.text),
          .ids = std::move(ids),
          .reply_so_far = std::move(chat.reply_so_far),
          .pictures = std::move(chat.pictures)};
}

}  // namespace

Tokenizer Tokenizer::load(std::string_view model, const TokenizerOptions& options) {
  const auto folder = find_model_folder(model, {.parts = ModelParts::tokenizer}, options.observer);
  return State::wrap({{folder, folder}, options});
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  return encode(text, add_special_tokens, SIZE_MAX);
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens,
                                       std::size_t max_tokens) const {
  utf8::require_valid(text, "the text");
  return state_->pipeline.encode(
      text, {.add_special_tokens = add_special_tokens, .observer = &state_->observer, .max_ids = max_tokens});
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool keep_special_tokens) const {
  const std::size_t size = state_->pipeline.size();
  const auto stray =
      std::ranges::find_if(ids, [size](TokenId id) { return id < 0 || std::cmp_greater_equal(id, size); });
  if (stray != ids.end()) {
    state_->observer.warn(
        fmt::format("id {} is left out: the tokenizer's ids run from 0 to {}", *stray, size - 1));
  }
  return state_->pipeline.decode(ids, keep_special_tokens);
}

std::string Tokenizer::token_bytes(TokenId id) const { return state_->pipeline.token_bytes(id); }

bool Tokenizer::is_special(TokenId id) const { return state_->pipeline.is_special(id); }

std::optional<std::string> Tokenizer::named_token(std::string_view name) const {
  const text::SpecialTokens tokens = state_->chat_template.special_tokens();
  const auto found = tokens.find(name);
  return found == tokens.end() ? std::nullopt : std::optional(found->second);
}

bool Tokenizer::has_chat_template() const { return state_->chat_template.exists(); }

std::optional<std::string> Tokenizer::chat_template() const {
  return has_chat_template() ? std::optional(state_->chat_template.source()) : std::nullopt;
}

std::string Tokenizer::sample_call() const { return state_->chat_template.sample_call(); }

ChatPrompt Tokenizer::chat_prompt(std::span<const Message> messages, const ChatOptions& options) const {
  for (const Message& message : messages) {
    utf8::require_valid(message.role, "a message's role");
    utf8::require_valid(message.content, "the " + message.role + " message");
    if (!message.pictures.empty() && state_->is_text_only) refuse_picture(message.pictures.front());
  }
  return encode_chat(*state_, state_->chat_template.render(messages, options.think), options);
}

ChatPrompt Tokenizer::chat_prompt_from_json(std::string_view request, const ChatOptions& options) const {
  if (!options.adapt_to_template)
    return encode_chat(*state_, state_->chat_template.render_request(request, options.think), options);
  return conversation_prompt(*this, text::read_chat_request(parse_json(request, "chat request")), options);
}

ChatPrompt Tokenizer::picture_prompt(std::string_view text, std::span<const PictureFile> pictures,
                                     std::size_t max_tokens) const {
  text::RenderedChat prompt{.text = std::string(text), .pictures = {pictures.begin(), pictures.end()}};
  expand_placeholders(*state_, prompt);
  std::vector<TokenId> ids = encode(prompt.text, true, max_tokens);
  return {.text = std::move(prompt.text), .ids = std::move(ids), .pictures = std::move(prompt.pictures)};
}

ChatPrompt conversation_prompt(const Tokenizer& tokenizer, text::Conversation conversation,
                               const ChatOptions& options) {
  if (!conversation.thinks().has_value()) conversation.think = options.think;
  const Tokenizer::State& state = tokenizer.state();
  check_pictures(state, conversation);
  return encode_chat(state, state.chat_template.render(std::move(conversation), state.pipeline), options);
}

}  // namespace pestle
