// Text to token ids and back, and chat templates.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

/// A PNG, JPEG or WebP file in memory. Copies share its bytes.
struct PictureFile {
  static PictureFile of_bytes(std::string bytes, std::string name = "the picture") {
    return {std::make_shared<const std::string>(std::move(bytes)), std::move(name)};
  }
  PESTLE_API static PictureFile read(const std::filesystem::path& path);

  std::shared_ptr<const std::string> bytes;
  std::string name;  ///< What errors call it.
};

struct Message {
  std::string role;
  std::string content;
  std::vector<PictureFile> pictures;  ///< They come before the text.
};

struct ChatOptions {
  /// Whether a special token spelled out in a message becomes that token. By default it stays text.
  bool parse_special = false;
  /// Whether a JSON request is in OpenAI's forms, to be rewritten into those that the template expects:
  /// content parts, the developer role, tools and calls. By default the template gets it as it is, as in
  /// transformers.
  bool adapt_to_template = false;
  /// A prompt with more tokens is a `context_overflow`, found without encoding all of it.
  std::size_t max_tokens = SIZE_MAX;
  /// Whether a model that can think does, unless the request says. By default its template decides.
  std::optional<bool> think;
};

/// A conversation as the model's template renders it, up to where the assistant speaks next.
struct ChatPrompt {
  std::string text;
  std::vector<TokenId> ids;
  /// With `continue_final_message`, the end of `text` that belongs to the reply.
  std::optional<std::string> reply_so_far;
  /// Those that `ids` has tokens for. Pass them on as `GenerateOptions::pictures`.
  std::vector<PictureFile> pictures;
};

struct TokenizerOptions {
  /// A Jinja file to use instead of the model's own chat template.
  std::filesystem::path chat_template;
  Observer observer;
};

/// A model's tokenizer and chat template. Copies are cheap, and any number of threads may use one.
class PESTLE_API Tokenizer {
 public:
  /// `model` is a folder or a Hub id. No weights are read or downloaded.
  static Tokenizer load(std::string_view model, const TokenizerOptions& options = {});

  /// `add_special_tokens` adds those of the tokenizer's post-processor, such as a leading BOS.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens = true) const;
  /// A text with more than `max_tokens` is a `context_overflow`, found without encoding all of it.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens, std::size_t max_tokens) const;
  std::string decode(std::span<const TokenId> ids, bool keep_special_tokens = true) const;

  /// The bytes that `id` adds in the middle of a text, which may be part of a character. A special token
  /// gives its spelling, and an unused id nothing.
  std::string token_bytes(TokenId id) const;
  bool is_special(TokenId id) const;
  /// The text of the token that has this name, such as `eos_token`.
  std::optional<std::string> named_token(std::string_view name) const;

  bool has_chat_template() const;
  /// The template's Jinja source.
  std::optional<std::string> chat_template() const;
  /// A call of the tool `NAME`, as the model writes it and Pestle reads it.
  std::string sample_call() const;
  ChatPrompt chat_prompt(std::span<const Message> messages, const ChatOptions& options = {}) const;
  /// The same for a chat request body in JSON: `messages`, `tools` and `chat_template_kwargs`.
  ChatPrompt chat_prompt_from_json(std::string_view request, const ChatOptions& options = {}) const;
  /// For a raw prompt, which has the model's placeholder, such as `<image>`, where each picture goes. Here
  /// and in a chat, only the tokenizer of a loaded model takes pictures.
  ChatPrompt picture_prompt(std::string_view text, std::span<const PictureFile> pictures,
                            std::size_t max_tokens = SIZE_MAX) const;

  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace pestle
