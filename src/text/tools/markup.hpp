// How models mark their thinking and their calls.
#pragma once

#include <cstdint>
#include <string_view>

namespace pestle::text {

enum class CallForm : std::uint8_t {
  hermes,  ///< `<tool_call>{"name": ..., "arguments": ...}</tool_call>`, as Qwen writes too.
  llama3,  ///< `{"name": ..., "parameters": ...}`, bare or after `<|python_tag|>`.
  /// The model was trained on some other form, so it is told Hermes's and held to it. It may keep LFM's tags.
  imposed,
};

namespace markup {
inline constexpr std::string_view open_thinking = "<think>";
inline constexpr std::string_view close_thinking = "</think>";
inline constexpr std::string_view open_call = "<tool_call>";
inline constexpr std::string_view close_call = "</tool_call>";
inline constexpr std::string_view open_lfm_call = "<|tool_call_start|>";
inline constexpr std::string_view close_lfm_call = "<|tool_call_end|>";
inline constexpr std::string_view open_result = "<tool_response>";
inline constexpr std::string_view close_result = "</tool_response>";
inline constexpr std::string_view python_tag = "<|python_tag|>";
}  // namespace markup

}  // namespace pestle::text
