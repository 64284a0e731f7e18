#include "text/dialects/reply_parser.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/dialects/literal_reader.hpp"
#include "text/dialects/tagged_reader.hpp"

namespace pestle::text {
namespace {

std::string& reasoning_in(ReplyParser::Updates& updates) {
  if (!updates.back().text.empty() || !updates.back().tool_calls.empty()) updates.emplace_back();
  return updates.back().reasoning;
}

std::string& text_in(ReplyParser::Updates& updates) {
  if (!updates.back().tool_calls.empty()) updates.emplace_back();
  return updates.back().text;
}

}  // namespace

/// The longest of those that the held text starts with.
struct ReplyParser::Marker {
  enum class Kind : std::uint8_t { none, open_thinking, close_thinking, around_text, close_calls, call };

  void consider(Kind its_kind, const Match& match) {
    may_grow = may_grow || match.kind == Match::Kind::partial;
    if (match.kind != Match::Kind::whole || (kind != Kind::none && match.size <= size)) return;
    kind = its_kind;
    size = match.size;
  }

  Kind kind = Kind::none;
  std::size_t size = 0;
  bool may_grow = false;  ///< More text may give another.
  // For a call.
  const CallForm* form = nullptr;
  std::string_view name;
  bool is_bare = false;
  bool needs_trigger = false;
};

ReplyParser::ReplyParser(std::shared_ptr<const ReplySyntax> syntax, ReplyStart start)
    : syntax_(std::move(syntax)),
      thinking_(text::is_thinking(start)),
      at_start_(start != ReplyStart::in_text && start != ReplyStart::in_thinking),
      after_markup_(start == ReplyStart::thinking),
      has_text_(start == ReplyStart::in_text) {}

void ReplyParser::push(std::string_view piece, Updates& updates) {
  for (std::size_t i = 0; i < piece.size() && !done(); ++i) {
    held_ += piece[i];
    drain(false, updates);
  }
}

void ReplyParser::finish(Updates& updates) {
  drain(true, updates);
  if (call_) end_call(updates);
  if (aside_) {
    aside_->parser->finish(aside_->updates);
    Update all;
    for (const Update& update : aside_->updates) all.text += update.text;
    const std::vector<ToolCallPiece>& calls = aside_->updates.back().tool_calls;
    const auto is_whole = [this](const ToolCallPiece& call) {
      return nlohmann::json::accept(call.arguments) && (!syntax_->allows || syntax_->allows(call));
    };
    if (all.text.empty() && !calls.empty() && std::ranges::all_of(calls, is_whole)) {
      for (const ToolCallPiece& call : calls)
        updates.back().tool_calls.push_back(
            {.call = calls_++, .name = call.name, .arguments = call.arguments});
      aside_.reset();
      return;
    }
    end_aside(updates);
  }
  if (!after_markup_) emit("", updates);
}

void ReplyParser::drain(bool is_last, Updates& updates) {
  while (!held_.empty() && !done()) {
    if (!(call_ ? read_call(is_last, updates) : read_markup_or_text(is_last, updates))) return;
  }
}

bool ReplyParser::read_markup_or_text(bool is_last, Updates& updates) {
  const char byte = held_[0];
  if (is_json_space(byte)) {
    read_space(byte, updates);
  } else if (const Marker marker = find_marker(is_last); marker.may_grow && !is_last) {
    return false;
  } else if (marker.kind != Marker::Kind::none) {
    act_on(marker, updates);
    return true;
  } else {
    // Models part their calls, and miscount their brackets.
    const std::string_view stray = run_.is_open ? ";,]}" : ";";
    if (run_.form == nullptr || stray.find(byte) == std::string_view::npos) emit({&byte, 1}, updates);
  }
  held_.erase(0, 1);
  return true;
}

void ReplyParser::read_space(char byte, Updates& updates) {
  if (!after_markup_) {
    space_ += byte;
    if (!at_start_ && !thinking_ && syntax_->tools.empty()) emit("", updates);
  } else if (byte == '\n' || byte == '\r') {
    indentation_.emplace();
  } else if (indentation_) {
    *indentation_ += byte;
  }
}

ReplyParser::Marker ReplyParser::find_marker(bool is_last) const {
  using enum Marker::Kind;
  const ReplyForm& form = syntax_->form;
  Marker best;
  const bool is_between_parts = at_start_ || (after_markup_ && !thinking_);
  if (is_between_parts) best.consider(open_thinking, form.open_thinking.match(held_));
  if (thinking_) {
    Match match = form.close_thinking.match(held_);
    if (is_last && match.size > 0) match.kind = Match::Kind::whole;
    best.consider(close_thinking, match);
    return best;
  }
  for (std::size_t i = 0; is_between_parts && i < form.open_text.size(); ++i)
    best.consider(around_text, form.open_text[i].match(held_));
  for (const Pattern& pattern : form.close_text) {
    Match match = pattern.match(held_);
    if (is_last && match.kind == Match::Kind::partial && match.size > 0) match.kind = Match::Kind::whole;
    best.consider(around_text, match);
  }
  if (run_.form != nullptr) find_closing(best);
  if (is_last && run_.form != nullptr && best.may_grow && best.kind != call && held_[0] == '<')
    best = {close_calls, held_.size()};  // It was cut off in a closing tag.
  if (!syntax_->tools.empty() && !(syntax_->unmixed && has_text_)) find_opening(best);
  return best;
}

/// As much of the closing as is there counts, and it may lack its first brackets.
void ReplyParser::find_closing(Marker& best) const {
  const Pattern whole = run_.form->closing + run_.form->ending;
  for (std::size_t first = 0; first < whole.size(); ++first) {
    if (first > 0 && !whole.words[first].is_tag()) continue;
    Match match = whole.from(first).match(held_);
    best.consider(Marker::Kind::close_calls, match);
    match.kind = match.size > 0 ? Match::Kind::whole : Match::Kind::none;
    best.consider(Marker::Kind::close_calls, match);
  }
}

void ReplyParser::find_opening(Marker& best) const {
  if (run_.is_open) {
    if (run_.form->next) try_opening(*run_.form, *run_.form->next, true, best);
    if (run_.form->envelope) try_opening(*run_.form, {}, true, best);
  }
  const ReplyForm& form = syntax_->form;
  for (std::size_t i = 0; i < (syntax_->triggers.empty() ? form.calls.size() : form.own_calls); ++i) {
    for (const auto& [pattern, may_follow_text] : form.calls[i].openings) {
      if (may_follow_text || !has_text_ || run_.form == &form.calls[i])
        try_opening(form.calls[i], pattern, false, best);
    }
  }
}

void ReplyParser::try_opening(const CallForm& form, const Pattern& pattern, bool is_next,
                              Marker& best) const {
  Match match = pattern.match(held_, syntax_->tools);
  const bool is_bare = is_next ? run_.is_bare : !pattern.has_tag();
  // Within a run that has a closing, the grammar has not let go since the run's first call.
  const bool needs_trigger = !syntax_->triggers.empty() && (!is_next || form.closing.empty());
  if (match.kind == Match::Kind::whole) {
    const std::string_view held = held_;
    if (!form.envelope && is_bare && !is_tool(match.name)) return;
    if (!form.envelope && needs_trigger && !has_trigger(held)) {
      if (held.size() > match.size) return;
      match.kind = Match::Kind::partial;
    } else {
      match.kind = starts_with_any(held.substr(match.size), form.starts_of_arguments());
    }
  }
  if (match.kind == Match::Kind::partial) best.may_grow = true;
  if (match.kind != Match::Kind::whole || (best.kind == Marker::Kind::call && match.size <= best.size))
    return;
  best = {Marker::Kind::call, match.size, best.may_grow, &form, match.name, is_bare, needs_trigger};
}

void ReplyParser::act_on(const Marker& marker, Updates& updates) {
  using enum Marker::Kind;
  if (marker.kind == call) {
    begin_call(marker);
  } else {
    if (aside_) end_aside(updates);
    if (marker.kind == close_calls) run_.is_open = false;
    if (marker.kind == open_thinking || marker.kind == close_thinking) {
      thinking_ = marker.kind == open_thinking;
      space_.clear();
    }
    at_start_ = false;
    after_markup_ = true;
    indentation_.reset();
  }
  held_.erase(0, marker.size);
}

bool ReplyParser::has_trigger(std::string_view text) const {
  return std::ranges::any_of(syntax_->triggers, [&](const std::string& trigger) {
    return text.find(trigger) != std::string_view::npos;
  });
}

bool ReplyParser::is_tool(std::string_view name) const {
  return std::ranges::count(syntax_->tools, name) > 0;
}

void ReplyParser::begin_call(const Marker& marker) {
  const CallForm& form = *marker.form;
  Call call{.name = std::string(marker.name),
            .written = held_.substr(0, marker.size),
            .needs_trigger = marker.needs_trigger};
  if (form.envelope) {
    auto reader = std::make_unique<EnvelopeReader>(*form.envelope);
    call.envelope = reader.get();
    call.reader = std::move(reader);
  } else if (form.arguments == ArgumentSyntax::tagged) {
    const std::size_t tool = std::ranges::find(syntax_->tools, call.name) - syntax_->tools.begin();
    call.reader = std::make_unique<TaggedReader>(
        form, tool < syntax_->parameters.size() ? syntax_->parameters[tool] : "");
  } else {
    call.reader = std::make_unique<LiteralReader>();
  }
  call_ = std::move(call);
  run_ = {&form, marker.is_bare, true};
}

bool ReplyParser::read_call(bool is_last, Updates& updates) {
  const auto [status, used] = call_->reader->read(held_, is_last);
  if (!call_->reported) call_->written += held_.substr(0, used);
  held_.erase(0, used);
  const bool complete = status == CallReader::Status::complete;
  bool is_over = status != CallReader::Status::reading;
  bool is_certain = true;
  if (const EnvelopeReader* envelope = call_->envelope; envelope != nullptr && !call_->reported) {
    call_->name = envelope->name();
    is_certain = complete || (!is_over && !call_->name.empty() && envelope->has_arguments());
    if (is_only_json(complete, is_certain)) {
      is_certain = false;
      is_over = true;
    }
  }
  if (is_certain) report_call(updates);
  if (is_over) end_call(updates);
  return is_over || used > 0;
}

bool ReplyParser::is_only_json(bool complete, bool about_to_report) const {
  if (about_to_report && call_->needs_trigger && !has_trigger(call_->written)) return true;
  if (!run_.is_bare) return false;
  // With no marker, only a tool's name and its arguments tell a call from a reply that happens to be JSON.
  const EnvelopeReader& envelope = *call_->envelope;
  return (complete && !envelope.has_arguments()) || envelope.has_other_member() ||
         (!call_->name.empty() && !is_tool(call_->name));
}

void ReplyParser::report_call(Updates& updates) {
  std::vector<ToolCallPiece>& pieces = updates.back().tool_calls;
  const std::string arguments = call_->reader->take_arguments();
  if (!std::exchange(call_->reported, true)) {
    pieces.push_back({.call = calls_++, .name = call_->name});
    after_markup_ = true;
    indentation_.reset();
    at_start_ = false;
  }
  if (arguments.empty()) return;
  if (pieces.empty()) pieces.push_back({.call = calls_ - 1});
  pieces.back().arguments += arguments;
}

void ReplyParser::end_call(Updates& updates) {
  if (call_->reported) {
    const std::string rest = call_->reader->finish();
    report_call(updates);
    const Run run = run_;
    if (!rest.empty()) emit(rest, updates);
    run_ = run;
    after_markup_ = true;
  } else {
    emit(call_->written, updates);
  }
  call_.reset();
}

void ReplyParser::end_aside(Updates& updates) {
  reasoning_in(updates) += aside_->text;
  aside_.reset();
}

void ReplyParser::emit(std::string_view text, Updates& updates) {
  calls_over_ = syntax_->unmixed && calls_ > 0;
  if (calls_over_) return;
  // Whitespace before a call is kept only to part the text before it from the text after.
  std::string said = has_text_ || !after_markup_ ? space_ : "";
  said.append(indentation_.value_or("")).append(text);
  space_.clear();
  indentation_.reset();
  at_start_ = after_markup_ = false;
  run_ = {};
  has_text_ = has_text_ || !thinking_;
  if (said.empty()) return;
  const bool may_be_call = thinking_ && !syntax_->tools.empty();
  if (may_be_call && !aside_ && (text == "<" || text == "["))
    aside_ = Aside{std::make_unique<ReplyParser>(syntax_, ReplyStart::answer)};
  if (!aside_) {
    (thinking_ ? reasoning_in(updates) : text_in(updates)) += said;
    return;
  }
  aside_->text += said;
  aside_->parser->push(said, aside_->updates);
  if (aside_->parser->has_text_ || aside_->parser->thinking_) end_aside(updates);
}

}  // namespace pestle::text
