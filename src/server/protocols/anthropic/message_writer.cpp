#include <algorithm>
#include <utility>

#include "server/protocols/anthropic/messages.hpp"
#include "server/protocols/block_writer.hpp"

namespace pestle::server::anthropic {
namespace {

/// Clients send thinking back only if it has one. Nothing checks it.
constexpr std::string_view signature = "unsigned";

JsonText usage_of(const Usage& usage) {
  return JsonText::object({{"input_tokens", usage.prompt - usage.cached},
                           {"cache_creation_input_tokens", 0},
                           {"cache_read_input_tokens", usage.cached},
                           {"output_tokens", usage.completion}});
}

JsonText tool_use(const Block& call, std::string input) {
  return JsonText::object({{"type", "tool_use"},
                           {"id", call.call_id},
                           {"name", call.name},
                           {"input", JsonText::verbatim(std::move(input))}});
}

JsonText content_block(const Block& block) {
  if (block.is_whole_call()) return tool_use(block, block.text);
  if (block.kind != Block::Kind::thinking)
    return JsonText::object({{"type", "text"}, {"text", block.as_text()}});
  return JsonText::object(
      {{"type", "thinking"}, {"thinking", block.text}, {"signature", block.text.empty() ? "" : signature}});
}

class MessageWriter final : public BlockWriter {
 public:
  explicit MessageWriter(const Outlet& outlet) : BlockWriter(outlet, "toolu_") {}

  void end(const Usage& usage) override {
    const JsonFields ending{{"stop_reason", stop_reason()},
                            {"stop_sequence", stop_.empty() ? JsonText(std::nullopt) : stop_}};
    if (!order_.stream) return respond(message(ending, usage));
    event("message_delta", {{"delta", JsonText::object(ending)}, {"usage", usage_of(usage)}});
    event("message_stop", {});
  }

 private:
  /// Only now is it known how much of the prompt was cached.
  void before_first_block(const Usage& usage) override {
    const JsonFields no_ending{{"stop_reason", std::nullopt}, {"stop_sequence", std::nullopt}};
    event("message_start", {{"message", JsonText::object(message(no_ending, usage))}});
  }

  void open(const Block& block) override {
    block_event(
        "content_block_start",
        {{"content_block", block.kind == Block::Kind::call ? tool_use(block, "{}") : content_block(block)}});
  }

  void extend(const Block& block, std::string_view piece) override {
    switch (block.kind) {
      case Block::Kind::thinking: return delta("thinking_delta", {"thinking", piece});
      case Block::Kind::text: return delta("text_delta", {"text", piece});
      case Block::Kind::call: return delta("input_json_delta", {"partial_json", piece});
    }
  }

  void close(const Block& block) override {
    if (block.kind == Block::Kind::thinking) delta("signature_delta", {"signature", signature});
    block_event("content_block_stop", {});
  }

  void event(std::string_view type, JsonFields fields) {
    fields.emplace(fields.begin(), "type", type);
    send(fields, type);
  }

  void block_event(std::string_view type, JsonFields fields) {
    fields.emplace(fields.begin(), "index", blocks_.size() - 1);
    event(type, std::move(fields));
  }

  void delta(std::string_view type, JsonText::Field content) {
    block_event("content_block_delta", {{"delta", JsonText::object({{"type", type}, std::move(content)})}});
  }

  std::string_view stop_reason() const {
    if (is_cut_off()) return "max_tokens";
    const auto calls = std::ranges::count(blocks_, Block::Kind::call, &Block::kind);
    if (calls > 0 && calls == std::ranges::count_if(blocks_, &Block::is_whole_call)) return "tool_use";
    return stop_.empty() ? "end_turn" : "stop_sequence";
  }

  JsonFields message(const JsonFields& ending, const Usage& usage) const {
    std::vector<JsonText> content;
    content.reserve(blocks_.size());
    for (const Block& block : blocks_) content.push_back(content_block(block));
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", served_.name},
            {"content", JsonText::array(content)},
            ending[0],
            ending[1],
            {"usage", usage_of(usage)}};
  }

  const std::string id_ = unique_id("msg_");
};

}  // namespace

std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet) {
  return std::make_unique<MessageWriter>(outlet);
}

}  // namespace pestle::server::anthropic
