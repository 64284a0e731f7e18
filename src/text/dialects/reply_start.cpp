#include "text/dialects/reply_start.hpp"

#include <algorithm>

namespace pestle::text {
namespace {

constexpr std::size_t prompt_tail_bytes = 256;

bool ends_with_words(const Pattern& text, const Pattern& end) {
  return common_suffix(text, end) == end.size();
}

}  // namespace

ReplyStart reply_start(const ReplyForm& form, std::string_view prompt, std::string_view reply_so_far) {
  const std::optional<std::string_view> answer = answer_in(form, reply_so_far);
  if (answer && !answer->empty()) return ReplyStart::in_text;
  const Pattern tail(prompt.substr(prompt.size() - std::min(prompt.size(), prompt_tail_bytes)));
  if (ends_with_words(tail, form.open_thinking)) return ReplyStart::thinking;
  if (!answer) return ReplyStart::in_thinking;
  // Several words may be what starts any turn, as gpt-oss's are.
  const Pattern closed =
      form.close_thinking.size() == 1 ? form.close_thinking : form.open_thinking + form.close_thinking;
  return form.thinks && !ends_with_words(tail, closed) ? ReplyStart::open : ReplyStart::answer;
}

std::optional<std::string_view> answer_in(const ReplyForm& form, std::string_view reply_so_far) {
  if (form.open_thinking.match(reply_so_far).kind != Match::Kind::whole) return reply_so_far;
  const std::size_t close = reply_so_far.find(form.close_thinking.words[0].text);
  if (close == std::string_view::npos) return std::nullopt;
  std::string_view answer = reply_so_far.substr(close);
  answer.remove_prefix(form.close_thinking.match(answer).size);
  while (!answer.empty() && is_json_space(answer[0])) answer.remove_prefix(1);
  return answer;
}

std::string skipped_thinking(const ReplyForm& form, std::string_view prompt) {
  const ReplyStart start = reply_start(form, prompt);
  if (start == ReplyStart::answer) return {};
  const std::string close = form.close_thinking.written() + form.close_thinking.trailing_space;
  return start == ReplyStart::thinking ? close : form.open_thinking.written() + close;
}

}  // namespace pestle::text
