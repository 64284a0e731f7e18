#include "server/protocols/openai/choice_writer.hpp"
#include "server/protocols/openai/logprobs.hpp"

namespace pestle::server {
namespace {

class CompletionWriter final : public ChoiceWriter {
 public:
  explicit CompletionWriter(const Outlet& outlet)
      : ChoiceWriter(outlet, {"cmpl-", "text_completion", "text_completion"}) {
    for (const std::vector<TokenId>& prompt : order_.request.prompts)
      replies_.insert(replies_.end(), order_.request.choices,
                      {CompletionLogprobs(served_.tokenizer, prompt)});
  }

 private:
  JsonText whole(const Update& reply) override { return choice(reply); }

  std::vector<JsonText> pieces(const Update& update) override {
    const bool has_echo = !order_.echoes.empty() && !replies_[update.reply].begun;
    const bool shows_tokens = order_.request.logprobs || order_.return_token_ids;
    if (update.text.empty() && !update.finish_reason && !has_echo && !shows_tokens) return {};
    return {choice(update)};
  }

  struct Reply {
    CompletionLogprobs logprobs;
    bool begun = false;
  };

  JsonText choice(const Update& update) {
    Reply& reply = replies_[update.reply];
    const bool first = !std::exchange(reply.begun, true);
    const int prompt = update.reply / order_.request.choices;
    const std::string echo = first && !order_.echoes.empty() ? order_.echoes[prompt] : "";
    const char* reason = update.finish_reason == FinishReason::length ? "length" : "stop";
    JsonFields fields{
        {"index", update.reply},
        {"text", echo + update.text},
        {"logprobs", order_.request.logprobs ? reply.logprobs.write(update, echo) : std::nullopt},
        {"finish_reason", update.finish_reason ? JsonText(reason) : std::nullopt}};
    if (order_.return_token_ids) {
      if (first) fields.emplace_back("prompt_token_ids", order_.request.prompts[prompt]);
      fields.emplace_back("token_ids", ids_of(update.tokens));
    }
    return JsonText::object(fields);
  }

  std::vector<Reply> replies_;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_completion_writer(const Outlet& outlet) {
  return std::make_unique<CompletionWriter>(outlet);
}

}  // namespace pestle::server
