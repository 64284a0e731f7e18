#include "server/protocols/openai/choice_writer.hpp"

#include <ctime>
#include <utility>

namespace pestle::server {

ChoiceWriter::ChoiceWriter(const Outlet& outlet, const Names& names)
    : AnswerWriter(outlet),
      heading_{{"id", unique_id(names.id_prefix)},
               {"object", order_.stream ? names.chunk_object : names.object},
               {"created", std::time(nullptr)},
               {"model", served_.name}},
      gathered_(order_.stream ? 0 : order_.request.prompts.size() * order_.request.choices) {}

void ChoiceWriter::add(Update update, const Usage& /*usage*/) {
  if (!order_.stream) {
    Update& reply = gathered_[update.reply];
    return reply.append(std::move(update));
  }
  for (JsonText& choice : pieces(update)) {
    JsonFields chunk = envelope({std::move(choice)});
    if (order_.include_usage) chunk.emplace_back("usage", std::nullopt);
    send(chunk);
  }
}

void ChoiceWriter::end(const Usage& usage) {
  std::vector<JsonText> choices;
  choices.reserve(gathered_.size());
  for (const Update& reply : gathered_) choices.push_back(whole(reply));
  JsonFields fields = envelope(choices);
  JsonFields counts{{"prompt_tokens", usage.prompt},
                    {"completion_tokens", usage.completion},
                    {"total_tokens", usage.prompt + usage.completion},
                    {"prompt_tokens_details", JsonText::object({{"cached_tokens", usage.cached}})}};
  if (usage.reasoning > 0)
    counts.emplace_back("completion_tokens_details",
                        JsonText::object({{"reasoning_tokens", usage.reasoning}}));
  fields.emplace_back("usage", JsonText::object(counts));
  if (!order_.stream) return respond(fields);
  if (order_.include_usage) send(fields);
  exchange_.send_event("[DONE]", {});
}

JsonFields ChoiceWriter::envelope(const std::vector<JsonText>& choices) {
  JsonFields fields = heading_;
  fields.emplace_back("choices", JsonText::array(choices));
  if (!std::exchange(prompt_described_, true)) describe_prompt(fields);
  return fields;
}

}  // namespace pestle::server
