#include "text/chat_markup.hpp"

#include <optional>
#include <utility>
#include <vector>

namespace pestle::text {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;

/// Each `<...>` and `[...]` that holds no other bracket.
std::vector<ByteRange> tags_in(std::string_view text, ByteRange part) {
  std::vector<ByteRange> tags;
  std::size_t begin = 0;
  char opener = 0;
  for (std::size_t i = part.begin; i < part.end; ++i) {
    if (text[i] == '<' || text[i] == '[') {
      begin = i;
      opener = text[i];
    } else if (text[i] == '>' || text[i] == ']') {
      if (std::exchange(opener, 0) == (text[i] == '>' ? '<' : '[')) tags.push_back({begin, i + 1});
    }
  }
  return tags;
}

class Releaser {
 public:
  Releaser(const ChatMarkup& markup, const ReplyForm& form, const Tokenizer& tokenizer)
      : markup_(markup), form_(form), tokenizer_(tokenizer) {}

  Value everywhere(const Value& value) const {
    if (value.is_string()) return within(value.text(), {ByteRange{0, value.bytes().size()}}, {});
    if (value.is_list()) {
      List items;
      for (const Value& item : value.as_list().items()) items.add(everywhere(item));
      return Value::list(std::move(items));
    }
    if (!value.is_dict()) return value;
    Dict fields;
    for (const auto& [key, field] : value.as_dict().entries()) fields.set(key, everywhere(field));
    return Value::dict(std::move(fields));
  }

  Value in_messages(const Value& messages, const TemplateRequest& request) const {
    List released;
    for (const Value& message : messages.as_list().items()) {
      const std::string_view role = message.as_dict().find("role")->bytes();
      Dict fields(message.as_dict().entries());
      if (const auto added = request.additions.find(released.size()); added != request.additions.end()) {
        fields.set("content", within(fields.find("content")->text(), added->second, form_.markup(true)));
      }
      const Value own = Value::dict(std::move(fields));
      released.add(role == "user" || role == "tool" ? own : everywhere(own));
    }
    return Value::list(std::move(released));
  }

 private:
  /// The tags in `own_markup` are released even if they are special.
  Value within(const Text& text, const std::vector<ByteRange>& parts, std::string_view own_markup) const {
    Text released;
    for (const ByteRange& part : parts) {
      for (const auto& [begin, end] : tags_in(text.bytes(), part)) {
        const std::string_view tag = text.bytes().substr(begin, end - begin);
        const std::optional<TokenId> id = markup_.contains(tag) ? tokenizer_.find_token(tag) : std::nullopt;
        if ((!id || tokenizer_.is_special(*id)) && !holds(own_markup, tag)) continue;
        released.append(text, released.size(), begin);
        released.append(tag);
      }
    }
    released.append(text, released.size(), text.size());
    return Value::string(std::move(released));
  }

  const ChatMarkup& markup_;
  const ReplyForm& form_;
  const Tokenizer& tokenizer_;
};

}  // namespace

ChatMarkup::ChatMarkup()
    : tags_{"<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"} {}

void ChatMarkup::add_tags_of(std::string_view source) {
  for (const auto& [begin, end] : tags_in(source, {0, source.size()})) {
    // An empty list in the template's code is no tag.
    if (end - begin > 2) tags_.emplace(source.substr(begin, end - begin));
  }
}

bool ChatMarkup::contains(std::string_view token) const {
  // Templates build these from parts, as in `'<|' + role + '|>'`.
  return (token.starts_with("<|") && token.ends_with("|>")) || tags_.contains(token);
}

Dict ChatMarkup::release(const Dict& variables, const TemplateRequest& request, const ReplyForm& form,
                         const Tokenizer& tokenizer) const {
  const Releaser releaser(*this, form, tokenizer);
  Dict released;
  for (const auto& [name, value] : variables.entries()) {
    released.set(
        name, name.bytes() == "messages" ? releaser.in_messages(value, request) : releaser.everywhere(value));
  }
  return released;
}

}  // namespace pestle::text
