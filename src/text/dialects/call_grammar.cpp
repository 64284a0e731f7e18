#include "text/dialects/call_grammar.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "text/dialects/argument_grammar.hpp"

namespace pestle::text {
namespace {

/// A shorter run of plain words would turn up in ordinary text.
constexpr std::size_t least_trigger_bytes = 8;

/// Each way from `start` up to the arguments.
std::vector<Pattern> heads_after(const Pattern& start, const CallForm& calls) {
  if (!calls.envelope) return {start};
  std::vector<Pattern> heads;
  for (const Pattern& head : calls.envelope->heads) heads.push_back(start + head);
  return heads;
}

std::vector<Pattern> heads_of(const CallForm& calls) {
  std::vector<Pattern> heads;
  for (const Opening& opening : calls.openings)
    std::ranges::move(heads_after(opening.pattern, calls), std::back_inserter(heads));
  return heads;
}

struct CallTrigger {
  std::string text;
  std::size_t form = 0;
  Pattern rest;                ///< Up to the arguments.
  const Tool* tool = nullptr;  ///< Set if the text has its name.
};

std::string trimmed_start(const std::string& text) { return text.substr(text.find_first_not_of(" \n")); }

/// A grammar sees a special token only as a whole trigger, so a trigger is one tag, or else has none.
void add_triggers(const Pattern& head, std::size_t form, const std::string& other_markup,
                  const std::vector<Tool>& tools, std::vector<CallTrigger>& triggers) {
  std::size_t name = head.size();
  for (std::size_t i = 0; i < head.size(); ++i) {
    if (head.words[i].slot == Slot::name) name = i;
  }
  for (std::size_t i = 0; i < name; ++i) {
    if (head.words[i].is_tag() && other_markup.find(head.words[i].text) == std::string::npos)
      return triggers.push_back({head.words[i].text, form, head.from(i + 1)});
  }
  const auto is_plain = [&](std::size_t i) {
    return head.words[i].slot == Slot::none && !head.words[i].is_tag();
  };
  std::size_t first = name;
  while (first > 0 && is_plain(first - 1)) --first;
  const std::string run = head.first(name).from(first).written();
  if (name == head.size() || (run.size() >= least_trigger_bytes && run.find('{') == std::string::npos))
    return triggers.push_back({trimmed_start(run), form, head.from(name)});
  // With what follows the name, since one name may start another.
  const std::size_t end = name + 1 < head.size() && is_plain(name + 1) ? name + 2 : name + 1;
  Pattern rest = head.from(end);
  const std::string space = rest.empty() ? std::exchange(rest.trailing_space, {}) : "";
  for (const Tool& tool : tools)
    triggers.push_back(
        {trimmed_start(head.first(end).from(first).written(tool.name)) + space, form, rest, &tool});
}

std::vector<CallTrigger> find_triggers(const ReplyForm& form, const std::vector<Tool>& tools) {
  std::vector<CallTrigger> triggers;
  for (std::size_t i = 0; i < form.own_calls; ++i) {
    // The end of one part of a reply may come before any other.
    const std::string other_markup = form.markup(false) + form.calls[i].ending.written();
    for (const Pattern& head : heads_of(form.calls[i])) add_triggers(head, i, other_markup, tools, triggers);
  }
  return triggers;
}

Grammar spacing(const std::string& written, bool is_free) {
  Grammar exact = written.empty() ? Grammar::sequence({}) : Grammar::literal(written);
  if (!is_free) return exact;
  // Enough for a blank line, and too little for a model to lose itself in.
  return written.size() <= 2 ? Grammar::whitespace(2) : Grammar::choice({Grammar::whitespace(2), exact});
}

bool is_whole_tag(const Word& word) {
  return word.is_tag() && (word.text.ends_with('>') || word.text.ends_with(']'));
}

}  // namespace

Grammar grammar_of(const Pattern& pattern, const std::string& name) {
  std::vector<Grammar> parts;
  std::string text;
  const auto add = [&](Grammar next) {
    if (!text.empty()) parts.push_back(Grammar::literal(std::exchange(text, {})));
    parts.push_back(std::move(next));
  };
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const Word& word = pattern.words[i];
    const bool is_between_tags = is_whole_tag(word) && (i == 0 || is_whole_tag(pattern.words[i - 1]));
    if (word.text == "{" || (is_between_tags && (i == 0 || !word.space.empty()))) {
      add(spacing(word.space, true));
    } else if (i == 0 && !word.space.empty()) {
      add(Grammar::optional(Grammar::literal(word.space)));
    } else {
      text += word.space;
    }
    if (word.slot == Slot::id) {
      GrammarBudget budget;
      add(Grammar::regex(word.text.size() == 1 ? "[0-9]{1,4}" : "[A-Za-z0-9_-]{1,40}", "an id", budget));
    } else {
      text += word.slot == Slot::name ? name : word.text;
    }
  }
  add(Grammar::sequence({}));
  return Grammar::sequence(parts);
}

std::vector<std::string> call_triggers(const ReplyForm& form, const std::vector<Tool>& tools) {
  std::vector<std::string> texts;
  for (CallTrigger& trigger : find_triggers(form, tools)) texts.push_back(std::move(trigger.text));
  return texts;
}

CallGrammar::CallGrammar(const ReplyForm& form, const ChatFormat& format, GrammarBudget& budget)
    : form_(form), format_(format), arguments_(form.own_calls) {
  for (std::size_t i = 0; i < form.own_calls; ++i) {
    const CallForm& calls = form.calls[i];
    const auto is_alike = [&](const CallForm& other) { return other.arguments == calls.arguments; };
    // A schema is compiled once for each syntax.
    const std::size_t first_alike = std::ranges::find_if(form.calls, is_alike) - form.calls.begin();
    arguments_[i] = arguments_[first_alike];
    for (std::size_t tool = arguments_[i].size(); tool < format.tools.size(); ++tool)
      arguments_[i].push_back(argument_grammar(calls, format.tools[tool], budget));

    std::vector<Grammar> more;
    for (const Pattern& head : calls.next ? heads_after(*calls.next, calls) : std::vector<Pattern>())
      more.push_back(rest_of_call(i, head));
    const Grammar closing = grammar_of(calls.closing);
    sequels_.push_back(more.empty() || !format.parallel_calls
                           ? closing
                           : Grammar::sequence({Grammar::repeat(Grammar::choice(more), 0), closing}));
  }
}

Grammar CallGrammar::rest_of_call(std::size_t form, const Pattern& head, const Tool* tool) const {
  const CallForm& calls = form_.calls[form];
  // JSON's grammar has a space of its own, and tagged arguments have theirs.
  const bool keeps_space = calls.arguments != ArgumentSyntax::tagged && head.trailing_space != " ";
  const Grammar space = spacing(keeps_space ? head.trailing_space : "", false);
  std::vector<Grammar> options;
  for (std::size_t i = 0; i < format_.tools.size(); ++i) {
    const std::string& name = format_.tools[i].name;
    if (tool != nullptr && tool != &format_.tools[i]) continue;
    options.push_back(
        Grammar::sequence({grammar_of(head, name), space, arguments_[form][i],
                           grammar_of(calls.envelope ? calls.envelope->tail : Pattern(), name)}));
  }
  return Grammar::choice(options);
}

Grammar CallGrammar::rest_of_calls(std::size_t form, const Pattern& head, const Tool* tool) const {
  return Grammar::sequence({rest_of_call(form, head, tool), sequels_[form]});
}

Grammar CallGrammar::from_the_start() const {
  std::vector<Grammar> options;
  for (std::size_t i = 0; i < form_.own_calls; ++i) {
    for (const Pattern& head : heads_of(form_.calls[i])) options.push_back(rest_of_calls(i, head));
  }
  const Grammar calls = Grammar::choice(options);
  return format_.parallel_calls ? Grammar::sequence({calls, among_text()}) : calls;
}

Grammar CallGrammar::among_text() const {
  std::map<std::string, std::vector<Grammar>> sequels;
  for (const CallTrigger& trigger : find_triggers(form_, format_.tools))
    sequels[trigger.text].push_back(rest_of_calls(trigger.form, trigger.rest, trigger.tool));
  std::vector<Grammar::Trigger> triggers;
  triggers.reserve(sequels.size());
  for (const auto& [text, options] : sequels) triggers.push_back({text, Grammar::choice(options)});
  return Grammar::text_with(triggers);
}

}  // namespace pestle::text
