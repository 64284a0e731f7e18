#include "text/tokenizer/post_processor.hpp"

#include <algorithm>
#include <utility>

namespace pestle::text {
namespace {

std::int32_t read_type(const Field& piece) {
  const std::optional<Field> type = piece.find("type_id");
  return type ? type->id() : 0;
}

std::vector<TemplateSlot> read_slots(const Field& pieces, const Field& step) {
  std::vector<TemplateSlot> slots;
  for (const Field& piece : pieces.items()) {
    if (const std::optional<Field> token = piece.find("SpecialToken")) {
      for (const Field& id : step["special_tokens"][(*token)["id"].string()]["ids"].items())
        slots.push_back({id.id(), read_type(*token)});
      continue;
    }
    const Field text = piece["Sequence"];
    const std::string_view name = text["id"].string();
    if (name != "A" && name != "B") text["id"].reject(R"(must be "A" or "B")");
    slots.push_back({name == "A" ? TemplateSlot::first_text : TemplateSlot::second_text, read_type(text)});
  }
  return slots;
}

bool holds_texts(const std::vector<TemplateSlot>& slots, int count) {
  return std::ranges::count(slots, TemplateSlot::first_text, &TemplateSlot::id) == 1 &&
         std::ranges::count(slots, TemplateSlot::second_text, &TemplateSlot::id) == count - 1;
}

PostProcessor read_template(const Field& step) {
  PostProcessor result{.single = read_slots(step["single"], step), .pair = {}};
  if (!holds_texts(result.single, 1))
    step["single"].reject("must hold the sequence \"A\" exactly once, and no other");
  if (const std::optional<Field> pair = step.find("pair")) result.pair = read_slots(*pair, step);
  if (!holds_texts(result.pair, 2)) result.pair.clear();
  return result;
}

TokenId id_of_pair(const Field& pair) {
  if (pair.size() != 2) pair.reject("must be a token and its id");
  return pair.items()[1].id();
}

PostProcessor read_step(const Field& step) {
  const std::string_view type = step["type"].string();
  if (type == "TemplateProcessing") return read_template(step);
  if (type == "BertProcessing") return PostProcessor::bert(id_of_pair(step["cls"]), id_of_pair(step["sep"]));
  if (type == "RobertaProcessing")
    return PostProcessor::roberta(id_of_pair(step["cls"]), id_of_pair(step["sep"]));
  step["type"].reject_kind("BertProcessing, ByteLevel, RobertaProcessing, Sequence and TemplateProcessing");
}

/// Two steps that both add tokens agree on no template for a pair.
PostProcessor nest(const PostProcessor& inner, PostProcessor outer) {
  const auto text = std::ranges::find(outer.single, TemplateSlot::first_text, &TemplateSlot::id);
  outer.single.insert(outer.single.erase(text), inner.single.begin(), inner.single.end());
  outer.pair.clear();
  return outer;
}

}  // namespace

PostProcessor PostProcessor::bert(TokenId cls, TokenId sep) {
  return {.single = {{cls}, {TemplateSlot::first_text}, {sep}},
          .pair = {{cls}, {TemplateSlot::first_text}, {sep}, {TemplateSlot::second_text, 1}, {sep, 1}}};
}

PostProcessor PostProcessor::roberta(TokenId cls, TokenId sep) {
  return {.single = {{cls}, {TemplateSlot::first_text}, {sep}},
          .pair = {{cls}, {TemplateSlot::first_text}, {sep}, {sep}, {TemplateSlot::second_text}, {sep}}};
}

PostProcessor PostProcessor::around_each(std::optional<TokenId> before, std::optional<TokenId> after) {
  const auto append = [&](TemplateSlot text, std::vector<TemplateSlot>& slots) {
    if (before) slots.push_back({*before, text.type});
    slots.push_back(text);
    if (after) slots.push_back({*after, text.type});
  };
  PostProcessor result{.single = {}, .pair = {}};
  append({TemplateSlot::first_text}, result.single);
  result.pair = result.single;
  append({TemplateSlot::second_text, 1}, result.pair);
  return result;
}

PostProcessor read_post_processor(const std::optional<Field>& component) {
  std::optional<PostProcessor> result;
  std::optional<bool> trims_with_prefix;
  for (const Field& step : steps_of(component, "processors")) {
    const std::string_view type = step["type"].string();
    if ((type == "ByteLevel" || type == "RobertaProcessing") && step.flag("trim_offsets", true))
      trims_with_prefix = step.flag("add_prefix_space", true);
    if (type == "ByteLevel") continue;  // It changes only offsets.
    result = result ? nest(*result, read_step(step)) : read_step(step);
  }
  PostProcessor processor = result.value_or(PostProcessor());
  processor.trims_offsets = trims_with_prefix.has_value();
  processor.expects_prefix_space = trims_with_prefix.value_or(false);
  return processor;
}

}  // namespace pestle::text
