#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/tokenizer/field.hpp"

namespace pestle::text {

/// SentencePiece's stand-in for a space.
inline constexpr std::string_view space_mark = "\u2581";

/// For transformers' `add_prefix_space` and `legacy`, which puts a space after special tokens too.
inline std::string_view prepend_scheme(bool has_prefix, bool legacy) {
  if (!has_prefix) return "never";
  return legacy ? "always" : "first";
}

/// The settings that the Metaspace pre-tokenizer and decoder share.
struct MetaspaceOptions {
  enum class Prepend : std::uint8_t { always, first, never };

  explicit MetaspaceOptions(const Field& step) : mark(step["replacement"].character()) {
    const std::string_view scheme = step.string("prepend_scheme", "always");
    if (scheme == "never" || !step.flag("add_prefix_space", true)) {
      prepend = Prepend::never;
    } else if (scheme == "first") {
      prepend = Prepend::first;
    } else if (scheme != "always") {
      step["prepend_scheme"].reject_kind("always, first and never");
    }
  }

  /// The character that stands for a space.
  std::string mark;
  Prepend prepend = Prepend::always;
};

}  // namespace pestle::text
