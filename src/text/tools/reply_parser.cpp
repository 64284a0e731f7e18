#include "text/tools/reply_parser.hpp"

#include <algorithm>
#include <utility>

namespace pestle::text {
namespace {

bool starts_with_call_tag(std::string_view text) {
  return text.starts_with(markup::open_call) || text.starts_with(markup::open_lfm_call);
}

/// Whether `text` is a tag that closes a call, or the start of one.
bool begins_closing_tag(std::string_view text) {
  return markup::close_call.starts_with(text) || markup::close_lfm_call.starts_with(text);
}

}  // namespace

std::vector<std::string_view> ReplySyntax::markers() const {
  std::vector all{markup::open_thinking, markup::close_thinking};
  if (tools.empty()) return all;
  all.insert(all.end(), {markup::open_call, markup::close_call, markup::python_tag});
  if (form == CallForm::imposed) all.insert(all.end(), {markup::open_lfm_call, markup::close_lfm_call});
  return all;
}

ReplyParser::ReplyParser(ReplySyntax syntax)
    : syntax_(std::move(syntax)),
      markers_(syntax_.markers()),
      thinking_(syntax_.starts_thinking),
      after_markup_(syntax_.starts_thinking) {}

void ReplyParser::push(std::string_view piece, Update& update) {
  for (const char byte : piece) read(byte, update);
}

void ReplyParser::finish(Update& update) {
  if (call_) end_call(update);
  const bool cut_in_closing_tag = tag_open_ && after_markup_ && begins_closing_tag(held_);
  if (!held_.empty() && !cut_in_closing_tag) emit(held_, update);
  if (!after_markup_) emit("", update);
  held_.clear();
}

void ReplyParser::read(char byte, Update& update) {
  if (done()) return;
  if (call_) return read_call(byte, update);
  if (held_.empty() && read_outside_marker(byte, update)) return;
  held_ += byte;
  for (const std::string_view marker : markers_) {
    if (!marker.starts_with(held_) || !expects(marker)) continue;
    if (marker == held_) act_on(marker);
    return;
  }
  // Every marker starts with the only '<' that it has, so another can start only at this byte.
  const std::string text = std::exchange(held_, {});
  emit(std::string_view(text).substr(0, std::max<std::size_t>(text.size() - 1, 1)), update);
  if (text.size() > 1) read(byte, update);
}

/// Returns false for a byte that may start a marker.
bool ReplyParser::read_outside_marker(char byte, Update& update) {
  const bool after_call = after_markup_ && calls_ > 0;
  // Models part their calls, and miscount their brackets.
  const std::string_view stray = tag_open_ || syntax_.form == CallForm::llama3 ? ";,]}" : ";";
  if (after_call && stray.find(byte) != std::string_view::npos) return true;
  if (is_json_space(byte) && after_markup_) {
    if (byte == '\n' || byte == '\r') {
      indentation_.emplace();
    } else if (indentation_) {
      *indentation_ += byte;
    }
    return true;
  }
  if (is_json_space(byte)) {
    space_ += byte;
    if (!at_start_ && !thinking_ && syntax_.tools.empty()) emit("", update);
    return true;
  }
  const bool may_be_bare_call =
      syntax_.form == CallForm::llama3 ? !has_text_ || after_call : after_call && tag_open_;
  if (byte == '{' && may_be_bare_call && !thinking_ && !syntax_.tools.empty()) {
    call_ = Call{.bare = true};
    read_call(byte, update);
    return true;
  }
  if (byte != '<') emit({&byte, 1}, update);
  return byte != '<';
}

bool ReplyParser::expects(std::string_view marker) const {
  if (marker == markup::open_thinking) return at_start_;
  if (marker == markup::close_thinking) return thinking_;
  if (begins_closing_tag(marker)) return tag_open_;
  return !thinking_ && (!syntax_.unmixed || !has_text_);
}

void ReplyParser::act_on(std::string_view marker) {
  held_.clear();
  at_start_ = false;
  if (starts_with_call_tag(marker) || marker == markup::python_tag) {
    call_ = Call{.written = std::string(marker)};
    return;
  }
  after_markup_ = true;
  indentation_.reset();
  if (begins_closing_tag(marker)) {
    tag_open_ = false;
  } else {
    thinking_ = marker == markup::open_thinking;
    space_.clear();
  }
}

void ReplyParser::read_call(char byte, Update& update) {
  CallScanner& scanner = call_->scanner;
  const CallScanner::Status status = scanner.push(byte);
  if (status == CallScanner::Status::broken) {
    end_call(update);
    return read(byte, update);
  }
  if (!call_->reported) call_->written += byte;
  const bool complete = status == CallScanner::Status::complete;
  const bool certain = complete || (!scanner.name().empty() && scanner.has_arguments());
  if (!call_->reported && is_only_json(complete, certain)) return end_call(update);
  if (certain) report_call(update);
  if (complete) end_call(update);
}

bool ReplyParser::has_bare_opening() const {
  const auto opens = [this](const std::string& opening) { return call_->written.starts_with(opening); };
  return std::ranges::any_of(syntax_.bare_openings, opens);
}

bool ReplyParser::is_only_json(bool complete, bool about_to_report) const {
  const CallScanner& scanner = call_->scanner;
  if (!call_->bare) return false;
  // With no marker, only a tool's name and its arguments tell a call from a reply that happens to be JSON.
  if (complete && !scanner.has_arguments() && !tag_open_) return true;
  const std::string& name = scanner.name();
  if (scanner.has_other_member() || (!name.empty() && std::ranges::count(syntax_.tools, name) == 0))
    return true;
  return about_to_report && !syntax_.bare_openings.empty() && !has_bare_opening();
}

void ReplyParser::report_call(Update& update) {
  CallScanner& scanner = call_->scanner;
  const std::string arguments = scanner.take_arguments();
  if (!std::exchange(call_->reported, true)) {
    update.tool_calls.push_back({.call = calls_++, .name = scanner.name()});
    tag_open_ = tag_open_ || starts_with_call_tag(call_->written);
    after_markup_ = true;
    indentation_.reset();
    at_start_ = false;
  }
  if (arguments.empty()) return;
  if (update.tool_calls.empty()) update.tool_calls.push_back({.call = calls_ - 1});
  update.tool_calls.back().arguments += arguments;
}

void ReplyParser::end_call(Update& update) {
  if (call_->reported) {
    const std::string rest = call_->scanner.finish();
    report_call(update);
    if (!rest.empty()) emit(rest, update);
    after_markup_ = true;
  } else {
    emit(call_->written, update);
  }
  call_.reset();
}

void ReplyParser::emit(std::string_view text, Update& update) {
  calls_over_ = syntax_.unmixed && calls_ > 0;
  if (calls_over_) return;
  std::string& out = thinking_ ? update.reasoning : update.text;
  // Whitespace before a call is kept only to part the text before it from the text after.
  if (has_text_ || !after_markup_) out += space_;
  if (indentation_) out += *indentation_;
  out += text;
  space_.clear();
  indentation_.reset();
  at_start_ = after_markup_ = false;
  has_text_ = has_text_ || !thinking_;
}

}  // namespace pestle::text
