// What `run` and the chat share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cli/commands.hpp"

namespace pestle::cli {

struct Phase {
  std::size_t tokens = 0;
  double seconds = 0;

  std::optional<double> tokens_per_second() const;
};

Phase prompt_phase(const Completion& reply);
Phase decode_phase(const Completion& reply);

/// The system message, if the command has one.
std::vector<Message> opening_messages(const RunCommand& command);

/// Prints the reply as it comes and then a newline, and reports its speed on stderr.
Completion stream_reply(Model& model, std::span<const TokenId> prompt, const GenerateOptions& options);

/// Tells someone at a terminal what quantizing would give, if the reply was slow for want of it.
void suggest_quantizing(const Model& model, const RunCommand& command, const Completion& reply);

inline bool is_stored_quantized(const ModelInfo& info) {
  return info.weight_type != "F32" && info.weight_type != "F16" && info.weight_type != "BF16";
}

}  // namespace pestle::cli
