// Clients choose the tokens and salts that name the files, so a name takes a hash that nobody can steer.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace pestle::engine {

using Digest = std::array<std::uint8_t, 32>;

/// The first call loads OpenSSL's libcrypto, and throws if there is none.
Digest sha256(std::string_view bytes);

inline std::uint64_t first_word(const Digest& digest) {
  return std::bit_cast<std::array<std::uint64_t, 4>>(digest).front();
}

}  // namespace pestle::engine
