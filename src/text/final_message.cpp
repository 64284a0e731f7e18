#include "text/final_message.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.hpp"

namespace pestle::text {
namespace {

/// A space follows it, which shows whether the template trims its messages.
constexpr std::string_view end_mark = "PESTLE_END_OF_FINAL_MESSAGE";

jinja::Value with_member(const jinja::Value& object, std::string_view name, jinja::Value value) {
  jinja::Dict fields(object.as_dict().entries());
  fields.set(name, std::move(value));
  return jinja::Value::dict(std::move(fields));
}

jinja::Value with_last(const jinja::Value& list, jinja::Value last) {
  jinja::List items;
  for (std::size_t i = 0; i + 1 < list.length(); ++i) items.add(list.as_list()[i]);
  items.add(std::move(last));
  return jinja::Value::list(std::move(items));
}

/// `holder` is a message or one of its parts, and `name` the member that has its text.
jinja::Value marked(const jinja::Value& holder, std::string_view name, std::string& text) {
  const jinja::Value* content = holder.is_dict() ? holder.as_dict().find(name) : nullptr;
  if (content != nullptr && content->is_list() && content->truthy() && name == "content") {
    const jinja::Value& last = content->as_list()[content->length() - 1];
    return with_member(holder, name, with_last(*content, marked(last, "text", text)));
  }
  if (content == nullptr || !content->is_string())
    reject_argument("the last message cannot be continued, because it does not end in text");
  text = content->bytes();
  jinja::Text longer;
  longer.append(content->text(), 0, text.size());
  longer.append(end_mark);
  longer.append(" ");
  return with_member(holder, name, jinja::Value::string(std::move(longer)));
}

void trim_end(std::string& text) { text.erase(text.find_last_not_of(" \t\r\n") + 1); }

}  // namespace

std::optional<std::string> mark_final_message(jinja::Dict& variables) {
  const jinja::Value* continues = variables.find("continue_final_message");
  if (continues == nullptr || !continues->truthy()) return std::nullopt;
  const jinja::Value messages = *variables.find("messages");
  const jinja::Value& last = messages.as_list()[messages.length() - 1];
  if (const jinja::Value* calls = last.as_dict().find("tool_calls"); calls != nullptr && calls->truthy())
    reject_argument("the last message cannot be continued, because it ends in a tool call");
  std::string text;
  variables.set("messages", with_last(messages, marked(last, "content", text)));
  variables.set("add_generation_prompt", jinja::Value::boolean(false));
  return text;
}

void cut_at_final_message(std::string text, RenderedChat& chat) {
  const std::size_t end = chat.text.rfind(end_mark);
  if (end == std::string::npos)
    reject_argument("the last message cannot be continued, because the chat template does not write it");
  const bool is_trimmed = chat.text[end + end_mark.size()] != ' ';
  chat.text.resize(end);
  if (is_trimmed) {
    trim_end(chat.text);
    trim_end(text);
  }
  std::erase_if(chat.from_request, [&](const ByteRange& range) { return range.begin >= chat.text.size(); });
  for (ByteRange& range : chat.from_request) range.end = std::min(range.end, chat.text.size());
  chat.reply_so_far = std::move(text);
}

}  // namespace pestle::text
