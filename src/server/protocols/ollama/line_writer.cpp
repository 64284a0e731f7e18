#include "server/protocols/ollama/line_writer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "server/protocols/block_writer.hpp"
#include "server/protocols/ollama/times.hpp"

namespace pestle::server::ollama {
namespace {

struct Said {
  std::string thinking;
  std::string text;
  std::vector<JsonText> calls;
};

JsonFields line(const std::string& model, Shape shape, const Said& said, bool is_last) {
  JsonFields fields{{"model", model}, {"created_at", timestamp(std::time(nullptr))}};
  JsonFields message{{"role", "assistant"}};
  JsonFields& content = shape == Shape::chat ? message : fields;
  content.emplace_back(shape == Shape::chat ? "content" : "response", said.text);
  if (!said.thinking.empty()) content.emplace_back("thinking", said.thinking);
  if (!said.calls.empty()) content.emplace_back("tool_calls", JsonText::array(said.calls));
  if (shape == Shape::chat) fields.emplace_back("message", JsonText::object(message));
  fields.emplace_back("done", is_last);
  return fields;
}

class LineWriter final : public BlockWriter {
 public:
  LineWriter(const Outlet& outlet, Shape shape) : BlockWriter(outlet, "call_"), shape_(shape) {}

  void end(const Usage& usage) override {
    Said all;
    for (std::size_t i = 0; !order_.stream && i < blocks_.size(); ++i) add_block(blocks_[i], all);
    JsonFields fields = line(served_.name, shape_, all, true);
    fields.insert(
        fields.end(),
        {{"done_reason", is_cut_off() ? "length" : "stop"},
         {"total_duration", nanoseconds(usage.seconds)},
         {"load_duration", 0},
         {"prompt_eval_count", usage.prompt},
         {"prompt_eval_duration", nanoseconds(usage.prompt_seconds)},
         {"eval_count", usage.completion},
         // Clients divide by it.
         {"eval_duration", std::max<std::int64_t>(nanoseconds(usage.seconds - usage.prompt_seconds), 1)}});
    order_.stream ? send(fields) : respond(fields);
  }

 private:
  void extend(const Block& block, std::string_view piece) override {
    if (block.kind != Block::Kind::call) send_block({block.kind, std::string(piece)});
  }

  /// A call goes out whole.
  void close(const Block& block) override {
    if (block.kind == Block::Kind::call) send_block(block);
  }

  void send_block(const Block& block) {
    Said said;
    add_block(block, said);
    send(line(served_.name, shape_, said, false));
  }

  void add_block(const Block& block, Said& said) {
    if (!block.is_whole_call()) {
      (block.kind == Block::Kind::thinking ? said.thinking : said.text) += block.as_text();
      return;
    }
    // In JSON a line end can only be white space, and here it would end the line.
    std::string arguments = block.text;
    std::erase_if(arguments, [](char byte) { return byte == '\n' || byte == '\r'; });
    const JsonText function = JsonText::object(
        {{"index", calls_++}, {"name", block.name}, {"arguments", JsonText::verbatim(arguments)}});
    said.calls.push_back(JsonText::object({{"id", block.call_id}, {"function", function}}));
  }

  Shape shape_;
  int calls_ = 0;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet, Shape shape) {
  return std::make_unique<LineWriter>(outlet, shape);
}

JsonFields empty_answer(const std::string& model, Shape shape, std::string_view reason) {
  JsonFields fields = line(model, shape, {}, true);
  fields.emplace_back("done_reason", reason);
  return fields;
}

}  // namespace pestle::server::ollama
