// Tokens such as Qwen's `<tool_response>`, which structure a conversation but are not marked special.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "text/conversation/template_request.hpp"
#include "text/jinja/value.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle::text {

/// Tells markup from ordinary added tokens, such as words, runs of spaces and HTML's tags.
class ChatMarkup {
 public:
  /// Those of thinking, calls and results.
  ChatMarkup();

  /// Adds what a template spells in angle or square brackets.
  void add_tags_of(std::string_view source);
  bool contains(std::string_view token) const;

  /// The variables of `request`, in which markup is no longer marked as users' text, unless a user or a tool
  /// said it. Special tokens stay marked, but for those of `form` where Pestle wrote them.
  jinja::Dict release(const jinja::Dict& variables, const TemplateRequest& request, const ReplyForm& form,
                      const Tokenizer& tokenizer) const;

 private:
  std::set<std::string, std::less<>> tags_;
};

}  // namespace pestle::text
