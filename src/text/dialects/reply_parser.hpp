// Takes thinking and tool calls out of a chat reply, as it is written.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/service.hpp"
#include "text/dialects/call_reader.hpp"
#include "text/dialects/envelope_reader.hpp"
#include "text/dialects/reply_form.hpp"
#include "text/dialects/reply_start.hpp"

namespace pestle::text {

struct ReplySyntax {
  ReplyForm form;
  /// With none, nothing is a call.
  std::vector<std::string> tools;
  std::vector<std::string> parameters;  ///< Of each of those tools, where the form needs them.
  bool single_call = false;
  /// The reply is calls or else text. Text then holds no calls, as JSON's strings may hold anything.
  bool unmixed = false;
  /// Unless it is empty, a call must have one of these, after which a grammar holds it to its schema.
  std::vector<std::string> triggers;
  /// With those, it judges a call that stands in the thinking, where no grammar watches.
  std::function<bool(const ToolCallPiece&)> allows;
};

/// It reads a byte at a time, so the result does not depend on how the text is cut. A call is reported once
/// it has a name and its arguments begin; one that breaks off earlier stays text. Whitespace beside markup is
/// dropped, but for a new line's indentation, and so is stray punctuation after a call.
class ReplyParser {
 public:
  /// What has become certain goes into the last of these, or into a new one where the order needs that.
  using Updates = std::vector<Update>;

  ReplyParser(std::shared_ptr<const ReplySyntax> syntax, ReplyStart start);

  void push(std::string_view piece, Updates& updates);
  void finish(Updates& updates);

  /// Whether the reply is over: its `single_call` has ended, or text has begun after `unmixed` calls. The
  /// rest is ignored.
  bool done() const { return calls_over_ || (syntax_->single_call && calls_ > 0 && !call_); }
  bool is_thinking() const { return thinking_; }
  bool is_in_marker() const { return !held_.empty(); }
  /// Whether the reply has a call, or ends in one of the `triggers` and what has followed it.
  bool has_begun_call() const { return calls_ > 0 || (call_ && has_trigger(call_->written)); }

 private:
  struct Call {
    std::unique_ptr<CallReader> reader;
    const EnvelopeReader* envelope = nullptr;  ///< The reader, if it is one.
    std::string name;
    std::string written;  ///< All its text, until it is reported.
    bool needs_trigger = false;
    bool reported = false;
  };
  /// The calls that another may still follow with no opening of its own.
  struct Run {
    const CallForm* form = nullptr;
    bool is_bare = false;  ///< No tag opened them.
    bool is_open = false;
  };
  /// Thinking that looks like calls. It is one if the reply ends there.
  struct Aside {
    std::unique_ptr<ReplyParser> parser;
    std::string text;
    Updates updates{1};
  };
  struct Marker;

  void drain(bool is_last, Updates& updates);
  /// These return false if they need more text.
  bool read_markup_or_text(bool is_last, Updates& updates);
  bool read_call(bool is_last, Updates& updates);
  void read_space(char byte, Updates& updates);

  Marker find_marker(bool is_last) const;
  void find_opening(Marker& best) const;
  void find_closing(Marker& best) const;
  void try_opening(const CallForm& form, const Pattern& pattern, bool is_next, Marker& best) const;
  void act_on(const Marker& marker, Updates& updates);
  bool has_trigger(std::string_view text) const;
  bool is_tool(std::string_view name) const;

  void begin_call(const Marker& marker);
  bool is_only_json(bool complete, bool about_to_report) const;
  void report_call(Updates& updates);
  void end_call(Updates& updates);
  void end_aside(Updates& updates);
  void emit(std::string_view text, Updates& updates);

  std::shared_ptr<const ReplySyntax> syntax_;
  std::string held_;                        ///< What has come and may be the start of a marker.
  std::string space_;                       ///< Whitespace that is dropped if only markup follows it.
  std::optional<std::string> indentation_;  ///< Set once a line has begun after markup.
  std::optional<Call> call_;
  Run run_;
  std::optional<Aside> aside_;
  int calls_ = 0;
  bool thinking_;
  bool at_start_;
  bool after_markup_;
  bool has_text_;
  bool calls_over_ = false;
};

}  // namespace pestle::text
