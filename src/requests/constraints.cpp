#include "requests/constraints.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/work_watch.hpp"
#include "text/grammar/token_table.hpp"
#include "text/tools/fork_filter.hpp"
#include "text/tools/reply_grammar.hpp"

namespace pestle {
namespace {

text::Grammar schema_grammar(const std::string& schema, text::GrammarBudget& budget) {
  constexpr std::string_view origin = "the JSON schema";
  try {
    return text::Grammar::json(parse_json(schema, origin), origin, budget);
  } catch (const Error& error) {
    reject_argument("{}", error.what());  // Text that is not JSON is the caller's fault too.
  }
}

std::shared_ptr<const text::TokenTable> token_table_of(const LoadedModel& model) {
  std::call_once(model.token_table_built, [&] {
    const WorkWatch unstoppable;
    model.token_table = std::make_shared<const text::TokenTable>(
        model.tokenizer.pipeline, model.info.vocabulary, model.generation.end_ids);
  });
  return model.token_table;
}

text::Grammar with_thinking(Thinking thinking, const text::Grammar& answer) {
  if (thinking == Thinking::none) return answer;
  return thinking == Thinking::opened ? text::after_thinking(answer) : text::after_any_thinking(answer);
}

text::Grammar::FilterMaker filters_for(const text::ReplyGrammar& grammar, Thinking thinking,
                                       const LoadedModel& model, const Request& request,
                                       std::span<const TokenId> prompt) {
  const std::shared_ptr<const text::TokenTable> tokens = token_table_of(model);
  text::Grammar::FilterMaker usual = with_thinking(thinking, grammar.usual).filters(tokens);
  if (!grammar.calls) return usual;
  return [usual, tokens, calls = with_thinking(thinking, *grammar.calls).filters(tokens),
          syntax = reply_syntax(model.tokenizer, request, prompt)] {
    return text::calls_or_answer(calls(), usual(), syntax, tokens);
  };
}

}  // namespace

Constraints::Constraints(const LoadedModel& model, const Request& request)
    : model_(model), chat_(request.chat.has_value()) {
  text::GrammarBudget budget;
  std::optional<text::Grammar> json;
  if (request.options.json_schema) json = schema_grammar(*request.options.json_schema, budget);
  std::optional<text::ReplyGrammar> answer;
  if (chat_) {
    const text::CallForm form = model.tokenizer.chat_template.dialect().form;
    answer = text::answer_grammar(*request.chat, form, json, budget);
  } else if (json) {
    answer = text::ReplyGrammar{*json};
  }
  if (!answer) return;
  for (const std::vector<TokenId>& prompt : request.prompts) {
    const Thinking thinking = thinking_of(prompt);
    if (!filters_.contains(thinking))
      filters_.emplace(thinking, filters_for(*answer, thinking, model, request, prompt));
  }
}

std::shared_ptr<text::TokenFilter> Constraints::make_filter(std::span<const TokenId> prompt) const {
  return filters_.empty() ? nullptr : filters_.at(thinking_of(prompt))();
}

Thinking Constraints::thinking_of(std::span<const TokenId> prompt) const {
  return chat_ ? thinking_after(model_.tokenizer, prompt) : Thinking::none;
}

}  // namespace pestle
