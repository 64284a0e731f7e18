// GPT-2's spelling of each byte as one visible character.
#pragma once

#include <string>
#include <string_view>

namespace pestle::text {

/// Appends the character that stands for each of `bytes`.
void spell_bytes(std::string_view bytes, std::string& spelled);

/// Appends the bytes that `token` spells, or `token` itself if it has a character outside the alphabet.
void unspell_bytes(std::string_view token, std::string& bytes);

}  // namespace pestle::text
