// Takes thinking and tool calls out of a chat reply, as it is written.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pestle/service.hpp"
#include "text/tools/call_scanner.hpp"
#include "text/tools/markup.hpp"

namespace pestle::text {

struct ReplySyntax {
  bool starts_thinking = false;    ///< The prompt ends with `<think>`.
  std::vector<std::string> tools;  ///< Their names. With none, nothing is a call.
  CallForm form = CallForm::hermes;
  bool single_call = false;
  /// The reply is calls or else text. Text then holds no calls, as JSON's strings may hold anything.
  bool unmixed = false;
  /// Unless it is empty, a call with no marker must start with one of these.
  std::vector<std::string> bare_openings;

  /// All that may be markup. Where one is a special token, the parser must be given its text.
  std::vector<std::string_view> markers() const;
};

/// It reads a byte at a time, so the result does not depend on how the text is cut. A call is reported once
/// it has a name and its arguments begin; one that breaks off earlier stays text. Whitespace beside markup is
/// dropped, but for a new line's indentation, and so is stray punctuation after a call.
class ReplyParser {
 public:
  explicit ReplyParser(ReplySyntax syntax);

  /// Both add what has become certain to the update's `text`, `reasoning` and `tool_calls`.
  void push(std::string_view piece, Update& update);
  void finish(Update& update);

  /// Whether the reply is over: its `single_call` has ended, or text has begun after `unmixed` calls. The
  /// rest is ignored.
  bool done() const { return calls_over_ || (syntax_.single_call && calls_ > 0 && !call_); }
  /// Whether the reply has a call, or ends in one of the `bare_openings` and what has followed it.
  bool has_begun_call() const { return calls_ > 0 || (call_ && has_bare_opening()); }

 private:
  struct Call {
    std::string written;  ///< All its text, until it is reported.
    bool bare = false;
    bool reported = false;
    CallScanner scanner;
  };

  void read(char byte, Update& update);
  bool read_outside_marker(char byte, Update& update);
  bool expects(std::string_view marker) const;
  void act_on(std::string_view marker);
  void read_call(char byte, Update& update);
  bool has_bare_opening() const;
  bool is_only_json(bool complete, bool about_to_report) const;
  void report_call(Update& update);
  void end_call(Update& update);
  void emit(std::string_view text, Update& update);

  ReplySyntax syntax_;
  std::vector<std::string_view> markers_;
  std::string held_;                        ///< What may be the start of a marker.
  std::string space_;                       ///< Whitespace that is dropped if only markup follows it.
  std::optional<std::string> indentation_;  ///< Set once a line has begun after markup.
  std::optional<Call> call_;
  int calls_ = 0;
  bool thinking_;
  bool at_start_ = true;
  bool after_markup_;
  bool has_text_ = false;
  bool tag_open_ = false;
  bool calls_over_ = false;
};

}  // namespace pestle::text
