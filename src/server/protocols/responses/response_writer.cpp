#include "server/protocols/responses/response_writer.hpp"

#include <ctime>
#include <utility>

#include "server/protocols/block_writer.hpp"
#include "server/protocols/responses/items.hpp"
#include "server/protocols/responses/store.hpp"

namespace pestle::server::responses {
namespace {

JsonText usage_object(const Usage& usage) {
  return JsonText::object(
      {{"input_tokens", usage.prompt},
       {"input_tokens_details",
        JsonText::object({{"cached_tokens", usage.cached}, {"cache_write_tokens", 0}})},
       {"output_tokens", usage.completion},
       {"output_tokens_details", JsonText::object({{"reasoning_tokens", usage.reasoning}})},
       {"total_tokens", usage.prompt + usage.completion}});
}

JsonText content_part(const Block& block) {
  if (block.kind == Block::Kind::thinking)
    return JsonText::object({{"type", "reasoning_text"}, {"text", block.text}});
  return JsonText::object({{"type", "output_text"},
                           {"text", block.text},
                           {"annotations", JsonText::array({})},
                           {"logprobs", JsonText::array({})}});
}

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const Outlet& outlet, Asked asked)
      : BlockWriter(outlet, "call_"), asked_(std::move(asked)) {}

  void begin() override {
    const JsonText started = JsonText::object(response("in_progress"));
    event("response.created", {{"response", started}});
    event("response.in_progress", {{"response", started}});
  }

  void end(const Usage& usage) override {
    const std::string status = is_cut_off() ? "incomplete" : "completed";
    const JsonFields fields = response(status, usage_object(usage));
    const JsonText whole = JsonText::object(fields);
    // First, since the client may name it at once.
    if (asked_.stored_input)
      Store::shared().add({id_, *std::exchange(asked_.stored_input, {}), whole.text()});
    order_.stream ? event("response." + status, {{"response", whole}}) : respond(fields);
  }

  void fail(const Refusal& refusal) override {
    if (!order_.stream) return BlockWriter::fail(refusal);
    const JsonText error = JsonText::object({{"code", "server_error"}, {"message", refusal.what()}});
    event("response.failed", {{"response", JsonText::object(response("failed", std::nullopt, error))}});
    exchange_.end_events();
  }

 private:
  void open(const Block& block) override {
    event("response.output_item.added", {{"output_index", last()}, {"item", item(last(), true)}});
    if (block.kind != Block::Kind::call) item_event("content_part.added", {{"part", content_part(block)}});
  }

  /// A custom tool's input is known only once its arguments are whole.
  void extend(const Block& block, std::string_view piece) override {
    if (!tool_of(block).is_custom) text_event(".delta", {"delta", piece});
  }

  void close(const Block& block) override {
    if (block.kind != Block::Kind::call) {
      text_event(".done", {"text", block.text});
      item_event("content_part.done", {{"part", content_part(block)}});
    } else if (tool_of(block).is_custom) {
      text_event(".delta", {"delta", custom_input(block.text)});
      text_event(".done", {"input", custom_input(block.text)});
    } else {
      text_event(".done", {"arguments", block.text});
    }
    event("response.output_item.done", {{"output_index", last()}, {"item", item(last(), false)}});
  }

  std::size_t last() const { return blocks_.size() - 1; }

  void event(const std::string& type, JsonFields fields) {
    fields.emplace(fields.begin(), "type", type);
    fields.emplace_back("sequence_number", events_++);
    send(fields, type);
  }

  void item_event(const std::string& type, JsonFields fields) {
    fields.emplace_back("item_id", id_of(last()));
    fields.emplace_back("output_index", last());
    if (blocks_.back().kind != Block::Kind::call) fields.emplace_back("content_index", 0);
    event("response." + type, std::move(fields));
  }

  void text_event(const std::string& stage, JsonText::Field text) {
    const Block& block = blocks_.back();
    switch (block.kind) {
      case Block::Kind::thinking: return item_event("reasoning_text" + stage, {std::move(text)});
      case Block::Kind::text:
        return item_event("output_text" + stage, {std::move(text), {"logprobs", JsonText::array({})}});
      case Block::Kind::call:
        return item_event(
            (tool_of(block).is_custom ? "custom_tool_call_input" : "function_call_arguments") + stage,
            {std::move(text)});
    }
  }

  /// A model may call a tool that was never declared.
  ToolIdentity tool_of(const Block& block) const {
    const auto found = asked_.tools.find(block.name);
    return found == asked_.tools.end() ? ToolIdentity{block.name} : found->second;
  }

  std::string id_of(std::size_t index) const {
    const Block& block = blocks_[index];
    if (block.kind == Block::Kind::call) return item_id(tool_of(block).is_custom ? "ctc" : "fc", id_, index);
    return item_id(block.kind == Block::Kind::text ? "msg" : "rs", id_, index);
  }

  JsonText item(std::size_t index, bool is_new) const {
    const Block& block = blocks_[index];
    const bool is_whole =
        block.kind == Block::Kind::call ? block.is_whole_call() : index < last() || !is_cut_off();
    JsonFields fields{{"id", id_of(index)},
                      {"status", is_new     ? "in_progress"
                                 : is_whole ? "completed"
                                            : "incomplete"}};
    const auto add = [&](const JsonFields& more) { fields.insert(fields.end(), more.begin(), more.end()); };
    if (block.kind == Block::Kind::call) {
      const ToolIdentity tool = tool_of(block);
      add({{"type", tool.is_custom ? "custom_tool_call" : "function_call"},
           {"call_id", block.call_id},
           {"name", tool.name}});
      add({tool.is_custom ? JsonText::Field{"input", custom_input(block.text)}
                          : JsonText::Field{"arguments", block.text}});
      if (!tool.space.empty()) add({{"namespace", tool.space}});
      return JsonText::object(fields);
    }
    if (block.kind == Block::Kind::text) {
      add({{"type", "message"}, {"role", "assistant"}});
    } else {
      add({{"type", "reasoning"}, {"summary", JsonText::array({})}});
    }
    add({{"content", is_new ? JsonText::array({}) : JsonText::array({content_part(block)})}});
    return JsonText::object(fields);
  }

  JsonFields response(std::string_view status, const JsonText& usage = std::nullopt,
                      const JsonText& error = std::nullopt) const {
    std::vector<JsonText> output;
    output.reserve(blocks_.size());
    for (std::size_t i = 0; i < blocks_.size(); ++i) output.push_back(item(i, false));
    JsonFields fields{{"id", id_},
                      {"object", "response"},
                      {"created_at", created_},
                      {"status", status},
                      {"model", served_.name},
                      {"output", JsonText::array(output)},
                      {"usage", usage},
                      {"error", error},
                      {"incomplete_details",
                       is_cut_off() ? JsonText::object({{"reason", "max_output_tokens"}}) : std::nullopt}};
    fields.insert(fields.end(), asked_.settings.begin(), asked_.settings.end());
    return fields;
  }

  Asked asked_;
  const std::string id_ = unique_id("resp_");
  const std::time_t created_ = std::time(nullptr);
  int events_ = 0;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet, Asked asked) {
  return std::make_unique<ResponseWriter>(outlet, std::move(asked));
}

}  // namespace pestle::server::responses
