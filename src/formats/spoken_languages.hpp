// The languages that Whisper models have tokens for.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pestle {

struct SpokenLanguage {
  std::string_view code;
  std::string_view name;  ///< In English, and in lower case.
};

/// A language's usual name comes before its others.
std::span<const SpokenLanguage> spoken_languages();

/// From a code, a name, a locale such as `pt-BR` or a token's spelling, in any case. What is unknown stays.
std::string language_code(std::string_view given);
/// An unknown code stays.
std::string_view language_name(std::string_view code);

}  // namespace pestle
