#include "server/protocols/block_writer.hpp"

#include <nlohmann/json.hpp>
#include <utility>

namespace pestle::server {

bool Block::is_whole_call() const {
  return kind == Kind::call && nlohmann::json::accept(text) && text[text.find_first_not_of(" \t\r\n")] == '{';
}

void BlockWriter::add(Update update, const Usage& usage) {
  if (!std::exchange(has_update_, true) && order_.stream) before_first_block(usage);
  append(Block::Kind::thinking, update.reasoning);
  append(Block::Kind::text, update.text);
  for (const ToolCallPiece& piece : update.tool_calls) append(Block::Kind::call, piece.arguments, piece.name);
  finish_reason_ = update.finish_reason;
  stop_ = std::move(update.stop);
  if (finish_reason_ && order_.stream && !blocks_.empty()) close(blocks_.back());
}

void BlockWriter::append(Block::Kind kind, std::string_view piece, const std::string& new_call) {
  if (piece.empty() && new_call.empty()) return;
  if (blocks_.empty() || blocks_.back().kind != kind || !new_call.empty()) {
    if (order_.stream && !blocks_.empty()) close(blocks_.back());
    blocks_.push_back(
        {.kind = kind, .name = new_call, .call_id = new_call.empty() ? "" : unique_id(call_id_prefix_)});
    if (order_.stream) open(blocks_.back());
  }
  blocks_.back().text += piece;
  if (order_.stream && !piece.empty()) extend(blocks_.back(), piece);
}

}  // namespace pestle::server
