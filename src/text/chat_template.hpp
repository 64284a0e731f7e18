// Conversations to prompts, as transformers' apply_chat_template renders them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/tokenizer.hpp"
#include "text/conversation/conversation.hpp"
#include "text/dialects/dialect.hpp"
#include "text/special_tokens.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::jinja {
class Dict;
}  // namespace pestle::jinja

namespace pestle::text {

struct RenderedChat {
  std::string text;
  /// The parts of `text` that came from the request and not from the template.
  std::vector<ByteRange> from_request;
  /// See `EncodeOptions`. Valid for as long as the template is.
  MarkupTest is_markup;
  /// If the last message is to be continued, its text.
  std::optional<std::string> reply_so_far;
  /// In the order in which the template was given them.
  std::vector<PictureFile> pictures;
};

/// Immutable once loaded. A template's faults are reported when it is used, so completion works without it.
class ChatTemplate {
 public:
  /// `override_file`, unless empty, replaces the folder's own template.
  static ChatTemplate load(const std::filesystem::path& folder, const std::filesystem::path& override_file);

  /// A template that cannot be read exists too, so that its fault is not passed over.
  bool exists() const;
  /// In each of these, `think` gives way to the template's own switch, if the request sets that.
  RenderedChat render(std::span<const Message> messages, std::optional<bool> think = {}) const;
  /// `request` is a JSON object with `messages`, and optionally `tools` and `chat_template_kwargs`.
  RenderedChat render_request(std::string_view request, std::optional<bool> think = {}) const;
  /// As that, but the same on any day.
  RenderedChat render_timeless(std::string_view request) const;
  /// In the forms that the template takes. The markup that users and tools say stays text too.
  RenderedChat render(Conversation conversation, const Tokenizer& tokenizer) const;

  /// That of the default template.
  const std::string& source() const;
  /// Whether it has a place for a reranker's messages, whose roles are `query` and `document`.
  bool takes_pairs() const;
  SpecialTokens special_tokens() const;
  /// That of the template for requests with tools. Without a template, it knows nothing.
  const Dialect& dialect() const;
  /// A call of the tool `NAME`, as the model writes it.
  std::string sample_call() const;

 private:
  RenderedChat render(jinja::Dict variables, std::optional<bool> think) const;

  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace pestle::text
