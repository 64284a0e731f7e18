// Text to token ids and back, and chat templates.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/common.hpp"

namespace pestle {

struct Message {
  std::string role;
  std::string content;
};

struct ChatOptions {
  /// Whether a special token spelled out in a message becomes that token. By default it stays text.
  bool parse_special = false;
};

/// A conversation as the model's template renders it, up to where the assistant speaks next.
struct ChatPrompt {
  std::string text;
  std::vector<TokenId> ids;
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
  std::string decode(std::span<const TokenId> ids, bool keep_special_tokens = true) const;

  bool has_chat_template() const;
  ChatPrompt chat_prompt(std::span<const Message> messages, const ChatOptions& options = {}) const;
  /// The same for a chat request body in JSON: `messages`, `tools` and `chat_template_kwargs`.
  ChatPrompt chat_prompt_from_json(std::string_view request, const ChatOptions& options = {}) const;

  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace pestle
