#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/protocols/openai/choice_writer.hpp"
#include "server/protocols/openai/logprobs.hpp"

namespace pestle::server {
namespace {

/// The arguments of each of a reply's calls.
using Arguments = std::vector<std::string>;

void add_arguments(const Update& update, Arguments& calls) {
  for (const ToolCallPiece& piece : update.tool_calls) {
    if (piece.call == std::ssize(calls)) calls.emplace_back();
    calls.back() += piece.arguments;
  }
}

/// Clients run the calls on `tool_calls`, so it is not for arguments that were cut off or are malformed.
const char* finish_reason_of(const Update& update, const Arguments& calls) {
  if (update.finish_reason == FinishReason::length) return "length";
  const auto is_json = [](const std::string& text) { return nlohmann::json::accept(text); };
  return !calls.empty() && std::ranges::all_of(calls, is_json) ? "tool_calls" : "stop";
}

JsonText tool_calls_of(const Update& update, bool numbered) {
  std::vector<JsonText> calls;
  for (const ToolCallPiece& piece : update.tool_calls) {
    JsonFields call;
    JsonFields function;
    if (numbered) call.emplace_back("index", piece.call);
    if (!piece.name.empty()) {
      call.emplace_back("id", unique_id("call_"));
      call.emplace_back("type", "function");
      function.emplace_back("name", piece.name);
    }
    function.emplace_back("arguments", piece.arguments);
    call.emplace_back("function", JsonText::object(function));
    calls.push_back(JsonText::object(call));
  }
  return JsonText::array(calls);
}

JsonText bare_delta(int index, const JsonFields& delta, const JsonText& finish_reason) {
  return JsonText::object({{"index", index},
                           {"delta", JsonText::object(delta)},
                           {"logprobs", std::nullopt},
                           {"finish_reason", finish_reason}});
}

class ChatWriter final : public ChoiceWriter {
 public:
  explicit ChatWriter(const Outlet& outlet)
      : ChoiceWriter(outlet, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        arguments_(order_.request.choices) {}

 private:
  void describe_prompt(JsonFields& fields) const override {
    if (order_.return_token_ids) fields.emplace_back("prompt_token_ids", order_.request.prompts.front());
  }

  JsonText whole(const Update& reply) override {
    const bool called = !reply.tool_calls.empty();
    JsonFields message{{"role", "assistant"},
                       {"content", called && reply.text.empty() ? JsonText(std::nullopt) : reply.text},
                       {"refusal", std::nullopt}};
    if (!reply.reasoning.empty()) message.emplace_back("reasoning_content", reply.reasoning);
    if (called) message.emplace_back("tool_calls", tool_calls_of(reply, false));
    Arguments calls;
    add_arguments(reply, calls);
    return choice(reply, {"message", JsonText::object(message)}, finish_reason_of(reply, calls));
  }

  std::vector<JsonText> pieces(const Update& update) override {
    std::vector<JsonText> choices;
    // OpenAI's stream helpers need to meet the choices in order, whichever speaks first.
    for (; introduced_ < order_.request.choices; ++introduced_) {
      choices.push_back(bare_delta(introduced_, {{"role", "assistant"}, {"content", ""}}, std::nullopt));
    }
    JsonFields delta;
    if (!update.reasoning.empty()) delta.emplace_back("reasoning_content", update.reasoning);
    if (!update.text.empty()) delta.emplace_back("content", update.text);
    if (!update.tool_calls.empty()) {
      delta.emplace_back("tool_calls", tool_calls_of(update, true));
      add_arguments(update, arguments_[update.reply]);
    }
    const bool shows_tokens = !update.tokens.empty() && (order_.request.logprobs || order_.return_token_ids);
    if (!delta.empty() || shows_tokens) {
      choices.push_back(choice(update, {"delta", JsonText::object(delta)}, std::nullopt));
    }
    if (update.finish_reason) {
      choices.push_back(bare_delta(update.reply, {}, finish_reason_of(update, arguments_[update.reply])));
    }
    return choices;
  }

  JsonText choice(const Update& update, JsonText::Field said, const JsonText& finish_reason) const {
    JsonFields fields{{"index", update.reply},
                      std::move(said),
                      {"logprobs", order_.request.logprobs ? chat_logprobs(update.tokens, served_.tokenizer)
                                                           : std::nullopt},
                      {"finish_reason", finish_reason}};
    if (order_.return_token_ids) fields.emplace_back("token_ids", ids_of(update.tokens));
    return JsonText::object(fields);
  }

  int introduced_ = 0;
  std::vector<Arguments> arguments_;  ///< For each choice.
};

}  // namespace

std::unique_ptr<AnswerWriter> make_chat_writer(const Outlet& outlet) {
  return std::make_unique<ChatWriter>(outlet);
}

}  // namespace pestle::server
