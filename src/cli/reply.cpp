#include "cli/reply.hpp"

#include <fmt/core.h>

#include "base/byte_count.hpp"
#include "cli/console.hpp"
#include "formats/gguf/model.hpp"

namespace pestle::cli {
namespace {

std::string describe(std::string_view name, std::size_t tokens, std::optional<double> rate) {
  return fmt::format("{}: {} token{}{}", name, tokens, tokens == 1 ? "" : "s",
                     rate ? fmt::format(", {:.1f} tok/s", *rate) : "");
}

std::string describe_guesses(const Completion& reply) {
  if (reply.drafted_tokens == 0) return "";
  return fmt::format(", {} of {} guesses right", reply.accepted_tokens, reply.drafted_tokens);
}

std::string_view describe_ending(const Completion& reply, const GenerateOptions& options,
                                 const ModelInfo& model) {
  if (reply.finish_reason == FinishReason::cancelled) return "; interrupted";
  const bool reached_limit = options.max_tokens && std::ssize(reply.ids) == *options.max_tokens;
  if (reply.finish_reason != FinishReason::length || reached_limit) return "";
  return model.usable_context < model.context ? "; memory is full" : "; the context is full";
}

}  // namespace

std::optional<double> Phase::tokens_per_second() const {
  if (tokens == 0 || seconds <= 0) return std::nullopt;
  return static_cast<double>(tokens) / seconds;
}

Phase prompt_phase(const Completion& reply) {
  // With no token to show for it, the prompt may not have been read to its end.
  return {.tokens = reply.ids.empty() ? 0 : reply.prompt_ids.size(), .seconds = reply.timings.prompt_seconds};
}

Phase decode_phase(const Completion& reply) {
  // The first token comes from the prompt's last step.
  return {.tokens = reply.ids.empty() ? 0 : reply.ids.size() - 1, .seconds = reply.timings.decode_seconds};
}

std::vector<Message> opening_messages(const RunCommand& command) {
  if (!command.system) return {};
  return {{.role = "system", .content = *command.system}};
}

Completion stream_reply(Model& model, std::span<const TokenId> prompt, const GenerateOptions& options) {
  bool started = false;
  Completion reply;
  try {
    reply = model.generate(prompt, options, [&started](std::string_view piece) {
      started = true;
      print(piece);
    });
  } catch (const Error&) {
    if (started) print("\n");
    throw;
  }
  print("\n");
  // A chat's prompt is mostly cached, so the wait says more than a rate would.
  note(fmt::format("{} in {:.2f} s; {}{}{}", describe("prompt", reply.prompt_ids.size(), std::nullopt),
                   reply.timings.prompt_seconds,
                   describe("reply", reply.ids.size(), decode_phase(reply).tokens_per_second()),
                   describe_guesses(reply), describe_ending(reply, options, model.info())));
  return reply;
}

void suggest_quantizing(const Model& model, const RunCommand& command, const Completion& reply) {
  constexpr double slow_tokens_per_second = 30;
  constexpr double q4_bytes_per_weight = 0.55;
  const ModelInfo& info = model.info();
  const bool is_quantized = command.load.quant != "none" || is_stored_quantized(info);
  const std::optional<double> rate = decode_phase(reply).tokens_per_second();
  if (!can_show_status() || is_quantized || !rate || *rate >= slow_tokens_per_second) return;
  const double bytes = q4_bytes_per_weight * static_cast<double>(info.parameters);
  const std::string way =
      gguf::is_model_file(info.folder)
          ? "--quant q4 reads"
          : fmt::format("`pestle quantize {} --output DIR` writes a copy of", command.model);
  note(fmt::format("for faster replies, {} about {} in place of {}", way,
                   format_bytes(static_cast<std::uint64_t>(bytes)), format_bytes(info.weight_bytes)));
}

}  // namespace pestle::cli
