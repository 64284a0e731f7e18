// Where a prompt leaves off.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/dialects/reply_form.hpp"

namespace pestle::text {

enum class ReplyStart : std::uint8_t {
  open,         ///< The reply may start with thinking.
  thinking,     ///< The prompt has opened it.
  in_thinking,  ///< The prompt has some of it too.
  answer,       ///< The model does not think, or the prompt has closed its thinking.
  in_text,      ///< The prompt has the start of the answer too.
};

constexpr bool is_thinking(ReplyStart start) {
  return start == ReplyStart::thinking || start == ReplyStart::in_thinking;
}
constexpr bool may_think(ReplyStart start) { return start == ReplyStart::open || is_thinking(start); }

/// Only the prompt's last few words matter. `reply_so_far` is the part of it that the reply continues.
ReplyStart reply_start(const ReplyForm& form, std::string_view prompt, std::string_view reply_so_far = {});

/// The part that follows any thinking; nothing if the thinking has not ended.
std::optional<std::string_view> answer_in(const ReplyForm& form, std::string_view reply_so_far);

/// What to add to the prompt for its reply to start with the answer.
std::string skipped_thinking(const ReplyForm& form, std::string_view prompt);

}  // namespace pestle::text
