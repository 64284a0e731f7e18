// For the protocols whose one reply is a row of blocks, each of thinking, of text, or one call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocols/answer.hpp"

namespace pestle::server {

struct Block {
  enum class Kind : std::uint8_t { thinking, text, call };

  /// Not if its arguments were cut off or are malformed.
  bool is_whole_call() const;
  /// For a call that is not, where a protocol has no place for one.
  std::string as_text() const { return kind == Kind::call ? name + '(' + text : text; }

  Kind kind = Kind::text;
  std::string text;  ///< For a call, its arguments.
  std::string name;
  std::string call_id;
};

class BlockWriter : public AnswerWriter {
 public:
  BlockWriter(const Outlet& outlet, std::string_view call_id_prefix)
      : AnswerWriter(outlet), call_id_prefix_(call_id_prefix) {}

  void add(Update update, const Usage& usage) final;

 protected:
  bool is_cut_off() const { return finish_reason_ == FinishReason::length; }

  std::vector<Block> blocks_;
  std::string stop_;  ///< The stop string that ended the reply, if one did.

 private:
  // For streams only. The block is the last of `blocks_`.
  virtual void before_first_block(const Usage& /*usage*/) {}
  virtual void open(const Block& /*block*/) {}
  virtual void extend(const Block& block, std::string_view piece) = 0;
  virtual void close(const Block& block) = 0;

  void append(Block::Kind kind, std::string_view piece, const std::string& new_call = {});

  std::string_view call_id_prefix_;
  bool has_update_ = false;
  std::optional<FinishReason> finish_reason_;
};

}  // namespace pestle::server
