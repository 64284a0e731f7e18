#include "text/dialects/derived_form.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "text/dialects/derived_calls.hpp"
#include "text/dialects/reply_parser.hpp"

namespace pestle::text {
namespace {

/// Far more than any template puts around a short reply.
constexpr std::size_t max_sample_bytes = 8192;

void add_once(std::vector<Pattern>& patterns, const Pattern& pattern) {
  if (!pattern.empty() && std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
}

Pattern all_but_last(const Pattern& pattern) {
  return pattern.first(std::max<std::size_t>(pattern.size(), 1) - 1);
}

/// Of the last few words, those from the one that speaks of thinking.
Pattern last_words_on_thinking(const Pattern& pattern) {
  for (std::size_t i = pattern.size(); i > 0 && i + 4 > pattern.size(); --i) {
    if (holds(pattern.words[i - 1].text, "think") || holds(pattern.words[i - 1].text, "thought"))
      return pattern.from(i - 1);
  }
  return {};
}

class Deriver {
 public:
  Deriver(const probe::Render& render, const CallInput& input, Json request)
      : render_(render), input_(input), request_(std::move(request)) {
    prompt_ = Pattern(after_question({probe::asked()}));
    request_["add_generation_prompt"] = false;
    arguments_ = find_sample_arguments(written(1));
    if (arguments_) envelope_ = find_envelope(sample(1));
    text_ = sample(0, probe::text);
    call_ = sample(1);
    thought_text_ = sample(0, probe::text, probe::thought);
    thought_call_ = sample(1, {}, probe::thought);
    find_start();
  }

  ReplyForm derive(std::string_view source) {
    find_thinking(source);
    if (text_.has(Slot::text)) {
      add_once(form_.open_text, lead_of(text_, Slot::text));
      // The last word ends the turn, and never reaches the parser.
      if (const Pattern end = all_but_last(text_.after(Slot::text)); end.starts_with_tag())
        add_once(form_.close_text, end);
    }
    if (const Pattern glue = after_thought(thought_text_, Slot::text); !glue.empty())
      add_once(form_.open_text, glue.without_prefix(form_.close_thinking));
    if (call_.has(Slot::arguments)) form_.calls = {find_calls()};
    if (!form_.calls.empty() && !reads_back()) form_.calls.clear();
    return std::move(form_);
  }

 private:
  std::string after_question(const std::vector<Json>& messages) const {
    const std::string prompt = probe::prompt(render_, messages, request_);
    const std::size_t question = prompt.rfind(probe::question);
    if (question == std::string::npos) return {};
    return prompt.substr(question + probe::question.size(), max_sample_bytes);
  }

  std::string written(int calls, std::string_view text = {}, std::string_view thought = {}) const {
    return after_question({probe::asked(), probe::reply(input_, calls, text, thought)});
  }

  /// With slots for the reply's parts.
  Pattern sample(int calls, std::string_view text = {}, std::string_view thought = {}) const {
    if (calls > 0 && !arguments_) return {};
    std::string all = written(calls, text, thought);
    if (calls > 0) all = with_slots(std::move(all), arguments_->text, Slot::arguments);
    for (const std::string_view name : {probe::first_name, probe::second_name})
      all = with_slots(std::move(all), name, Slot::name);
    for (const int call : {0, 1}) all = with_slots(std::move(all), call_id(IdStyle::any, "", call), Slot::id);
    all = with_slots(std::move(all), probe::text, Slot::text);
    all = with_slots(std::move(all), probe::thought, Slot::thought);
    Pattern pattern(all);
    for (Word& word : pattern.words) {
      // Some forms count their calls.
      if (calls > 0 && word.text.size() == 1 && word.text[0] >= '0' && word.text[0] <= '9')
        word.slot = Slot::id;
    }
    return envelope_ ? without_envelopes(std::move(pattern)) : pattern;
  }

  /// The words that all replies start with are the prompt's, unless it stops before them.
  void find_start() {
    const std::array samples{&text_, &call_, &thought_text_, &thought_call_};
    const Pattern* any = text_.empty() ? &call_ : &text_;
    start_ = common_prefix(prompt_, *any) == prompt_.size() ? prompt_.size() : any->find(Slot::text);
    for (const Pattern* other : samples) {
      if (!other->empty()) start_ = std::min(start_, common_prefix(*any, *other));
    }
  }

  static Pattern after_thought(const Pattern& sample, Slot next) {
    const Pattern rest = sample.after(Slot::thought);
    return rest.has(next) ? rest.before(next) : Pattern();
  }

  /// What a reply has before that part, less any empty thinking.
  Pattern lead_of(const Pattern& sample, Slot part) const {
    return sample.before(part)
        .from(start_)
        .without_prefix(form_.open_thinking)
        .without_prefix(form_.close_thinking);
  }

  void find_thinking(std::string_view source) {
    const Pattern to_text = after_thought(thought_text_, Slot::text);
    const Pattern to_call = after_thought(thought_call_, Slot::arguments);
    const Pattern before = (to_text.empty() ? thought_call_ : thought_text_).before(Slot::thought);
    Pattern open = before.from(start_);
    // Then the prompt opens the thinking.
    if (open.empty()) open = last_words_on_thinking(before);
    if (open.empty()) open = prompt_.from(start_);
    const Pattern& after = to_text.empty() ? to_call : to_text;
    if (!open.empty() && after.starts_with_tag()) {
      form_ = {.thinks = true,
               .open_thinking = open,
               .close_thinking = after.first(std::max<std::size_t>(common_prefix(to_text, to_call), 1))};
    } else if (holds(source, "[THINK]")) {
      form_ = {.thinks = true, .open_thinking = "[THINK]", .close_thinking = "[/THINK]"};
    } else {
      form_.thinks = holds(source, "<think>") || holds(source, "</think>");
    }
  }

  CallForm find_calls() const {
    CallForm calls{.arguments = arguments_->syntax, .envelope = envelope_, .tags = arguments_->tags};
    const auto add = [&](const Pattern& pattern, bool follows_text) {
      const auto known = std::ranges::find(calls.openings, pattern, &Opening::pattern);
      // One that starts with a slot could start anywhere.
      const bool is_marked = pattern.starts_with_tag() ||
                             (follows_text && !pattern.empty() && pattern.words[0].slot == Slot::none);
      if (known == calls.openings.end()) return calls.openings.push_back({pattern, is_marked});
      known->may_follow_text = known->may_follow_text || is_marked;
    };
    add(lead_of(call_, Slot::arguments), false);
    if (const Pattern glue = after_thought(thought_call_, Slot::arguments); !glue.empty() && form_.thinks)
      add(glue.without_prefix(form_.close_thinking), false);
    if (const Pattern rest = sample(1, probe::text).after(Slot::text); rest.has(Slot::arguments))
      add(rest.before(Slot::arguments), true);
    // Where a call has two tags, models often leave out the outer one.
    if (const Pattern inner = calls.openings[0].pattern.from(1);
        calls.arguments == ArgumentSyntax::tagged && inner.starts_with_tag() && inner.has(Slot::name))
      add(inner, true);
    if (const Pattern rest = sample(2).after(Slot::arguments); rest.has(Slot::arguments))
      calls.next = rest.before(Slot::arguments);

    // The end of the turn is no part of the closing, though it may differ from that after text.
    const Pattern end = call_.after(Slot::arguments);
    const Pattern usual_end = text_.after(Slot::text);
    std::size_t turn_words = common_suffix(end, usual_end);
    if (turn_words == 0 && !usual_end.empty() && end.from(end.size() - 1).starts_with_tag() &&
        common_prefix(end, calls.next.value_or(Pattern())) < end.size())
      turn_words = 1;
    calls.closing = end.first(end.size() - turn_words);
    calls.ending = all_but_last(end.from(calls.closing.size()));
    return calls;
  }

  bool reads_back() const {
    const CallForm& calls = form_.calls[0];
    if (!calls.envelope && !calls.openings[0].pattern.has(Slot::name)) return false;
    const std::string name(probe::first_name);
    const std::vector<WrittenCall> sent(2, {name, std::string(probe::arguments)});
    ReplyParser parser(std::make_shared<ReplySyntax>(ReplySyntax{form_, {name}}), ReplyStart::answer);
    ReplyParser::Updates updates(1);
    parser.push(write_calls(calls, sent), updates);
    parser.finish(updates);
    const auto is_right = [&](const ToolCallPiece& call) {
      return call.name == name &&
             Json::parse(call.arguments, nullptr, false) == Json::parse(probe::arguments);
    };
    return updates.size() == 1 && updates[0].text.empty() &&
           std::ranges::count_if(updates[0].tool_calls, is_right) == 2;
  }

  const probe::Render& render_;
  CallInput input_;
  Json request_;
  std::optional<SampleArguments> arguments_;
  std::optional<Envelope> envelope_;
  // Each from the end of the question on.
  Pattern prompt_;
  Pattern text_;
  Pattern call_;
  Pattern thought_text_;
  Pattern thought_call_;
  std::size_t start_ = 0;  ///< The word at which the model's own writing starts.
  ReplyForm form_;
};

}  // namespace

ReplyForm derive_form(std::string_view source, const probe::Render& render, const CallInput& input,
                      const Json& request) {
  return Deriver(render, input, request).derive(source);
}

}  // namespace pestle::text
