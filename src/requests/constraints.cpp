#include "requests/constraints.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/dialects/budget_filter.hpp"
#include "text/dialects/fork_filter.hpp"
#include "text/dialects/reply_grammar.hpp"
#include "text/grammar/token_table.hpp"

namespace pestle {
namespace {

using FilterMaker = text::Grammar::FilterMaker;
using TokenTablePointer = std::shared_ptr<const text::TokenTable>;

std::optional<text::Grammar> text_grammar(const GenerateOptions& options, text::GrammarBudget& budget) {
  if (std::ranges::count(std::array{!options.json_schema, !options.regex, !options.grammar}, false) > 1)
    reject_argument("a reply can be held to only one of a JSON schema, a regular expression and a grammar");
  try {
    if (options.regex) return text::Grammar::regex(*options.regex, "the regular expression", budget);
    if (options.grammar) return text::Grammar::gbnf(*options.grammar, "the grammar", budget);
    if (!options.json_schema) return std::nullopt;
    constexpr std::string_view origin = "the JSON schema";
    return text::Grammar::json(parse_json(*options.json_schema, origin), origin, budget);
  } catch (const Error& error) {
    reject_argument("{}", error.what());  // Text that is not JSON is the caller's fault too.
  }
}

TokenTablePointer token_table_of(const LoadedModel& model) {
  std::call_once(model.token_table_built, [&] {
    const WorkWatch unstoppable;
    model.token_table = std::make_shared<const text::TokenTable>(
        model.tokenizer.pipeline, model.info.vocabulary, model.generation.end_ids);
  });
  return model.token_table;
}

/// Filters that have read `written` already.
FilterMaker continuing(FilterMaker make, std::string_view written, const LoadedModel& model) {
  const text::Tokenizer& tokenizer = model.tokenizer.pipeline;
  std::vector<TokenId> ids = tokenizer.encode(written, {.add_special_tokens = false});
  const std::unique_ptr<text::TokenFilter> trial = make();
  for (const TokenId id : ids) {
    if (!text::lets_through(*trial, id))
      reject_argument("the message to be continued does not start as the reply's schema or grammar demands");
    trial->accept(id);
  }
  return [make = std::move(make), ids = std::move(ids)] {
    std::unique_ptr<text::TokenFilter> filter = make();
    for (const TokenId id : ids) filter->accept(id);
    return filter;
  };
}

FilterMaker chat_filters(const text::ReplyGrammar& grammar, text::ReplyStart start, const ChatFormat& format,
                         const ReplyReading& reading, const LoadedModel& model) {
  const TokenTablePointer tokens = token_table_of(model);
  const text::ReplyForm& form = reading.form();
  FilterMaker usual = text::after_thinking(form, start, grammar.usual).filters(tokens);
  if (start == text::ReplyStart::in_text)
    return continuing(std::move(usual), *text::answer_in(form, *format.reply_so_far), model);
  if (!grammar.calls) return usual;
  return [usual, tokens, start, &reading,
          calls = text::after_thinking(form, start, *grammar.calls).filters(tokens)] {
    return text::calls_or_answer(calls(), usual(), reading.parser(start), tokens);
  };
}

/// `make` may be empty.
FilterMaker with_budget(FilterMaker make, int budget, text::ReplyStart start, const ReplyReading& reading,
                        const LoadedModel& model) {
  const std::string close = reading.form().close_thinking.written();
  return [make = std::move(make), budget, start, &reading, tokens = token_table_of(model),
          closing = model.tokenizer.pipeline.encode(close, {.add_special_tokens = false})] {
    return text::with_thinking_budget(make ? make() : nullptr, budget, closing, reading.parser(start),
                                      tokens);
  };
}

}  // namespace

Constraints::Constraints(const LoadedModel& model, const Request& request, const ReplyReading* reading)
    : reading_(reading) {
  text::GrammarBudget budget;
  const std::optional<text::Grammar> grammar = text_grammar(request.options, budget);
  if (reading == nullptr) {
    if (grammar) filters_.emplace(text::ReplyStart::answer, grammar->filters(token_table_of(model)));
    return;
  }
  const ChatFormat& format = *request.chat;
  if (format.thinking_budget.value_or(0) < 0)
    reject_argument("the thinking budget must be 0 or more, not {}", *format.thinking_budget);
  const std::optional<text::ReplyGrammar> answer =
      text::answer_grammar(reading->form(), format, grammar, budget);
  for (const std::vector<TokenId>& prompt : request.prompts) {
    const text::ReplyStart start = start_after(prompt);
    const auto [entry, is_new] = filters_.try_emplace(start);
    FilterMaker& make = entry->second;
    if (!is_new) continue;
    if (answer) make = chat_filters(*answer, start, format, *reading, model);
    if (format.thinking_budget && text::may_think(start))
      make = with_budget(std::move(make), *format.thinking_budget, start, *reading, model);
  }
}

std::shared_ptr<text::TokenFilter> Constraints::make_filter(std::span<const TokenId> prompt) const {
  const auto found = filters_.find(start_after(prompt));
  return found == filters_.end() || !found->second ? nullptr : found->second();
}

text::ReplyStart Constraints::start_after(std::span<const TokenId> prompt) const {
  return reading_ == nullptr ? text::ReplyStart::answer : reading_->start_after(prompt);
}

}  // namespace pestle
