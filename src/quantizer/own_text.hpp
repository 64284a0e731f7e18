// The text that a model is calibrated on, which it writes itself.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "quantizer/subject.hpp"

namespace pestle::quantizer {

/// Chats and documents in turn, from fixed seeds. A wider model writes more, since it has more to be
/// measured.
std::vector<Passage> write_own_text(const std::filesystem::path& folder, const Subject& subject,
                                    const cpu::CpuOptions& processor, const Report& report);

/// Each passage's length, its prompt's length and its tokens.
std::vector<TokenId> as_numbers(std::span<const Passage> passages);
/// Empty if the model could not have written them.
std::vector<Passage> passages_from(std::span<const TokenId> numbers, const Subject& subject);

/// Passages from all over a user's text, with at most about `most_tokens` in all.
std::vector<Passage> cut_into_passages(std::span<const TokenId> tokens, const Subject& subject,
                                       std::int64_t most_tokens);

}  // namespace pestle::quantizer
