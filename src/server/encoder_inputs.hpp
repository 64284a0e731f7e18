// For callers that hand an encoder its inputs in batches of their own.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "pestle/common.hpp"

namespace pestle::server {

/// A guess at the tokens that an encoder reads of a text, good enough to size a batch by.
inline std::int64_t likely_tokens(std::size_t bytes, int context) {
  return std::min<std::int64_t>(static_cast<std::int64_t>(bytes / 4) + 2, context);
}

/// The error of a batch of one, with the input called by its `place` in all that the user gave.
inline Error error_at(std::string_view place, const Error& error) {
  constexpr std::string_view place_in_batch = "input 0: ";
  std::string_view cause = error.what();
  if (cause.starts_with(place_in_batch)) cause.remove_prefix(place_in_batch.size());
  return Error(fmt::format("{}: {}", place, cause), error.kind());
}

}  // namespace pestle::server
