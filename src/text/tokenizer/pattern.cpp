#include "text/tokenizer/pattern.hpp"

#include <array>

#include "base/utf8.hpp"
#include "text/tokenizer/regex.hpp"

namespace pestle::text {
namespace {

class LiteralPattern final : public Pattern {
 public:
  explicit LiteralPattern(std::string_view literal) : literal_(literal) {}

 private:
  void search(std::string_view text, Matches& matches) const override {
    for (std::size_t begin = text.find(literal_); begin != std::string_view::npos;
         begin = text.find(literal_, begin + literal_.size())) {
      matches.add({begin, begin + literal_.size()});
    }
  }

  std::string literal_;
};

class CharacterPattern final : public Pattern {
 public:
  explicit CharacterPattern(bool (*test)(char32_t)) : test_(test) {
    for (char32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = test(code);
  }

 private:
  void search(std::string_view text, Matches& matches) const override {
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      const char32_t code = utf8::next(text, end);
      if (code < ascii_.size() ? ascii_[code] : test_(code)) matches.add({begin, end});
    }
  }

  bool (*test_)(char32_t);
  std::array<bool, 0x80> ascii_{};
};

}  // namespace

std::unique_ptr<const Pattern> read_pattern(const Field& pattern) {
  if (const auto regex = pattern.find("Regex")) return compile_regex(regex->string(), regex->place());
  const std::string_view literal = pattern["String"].string();
  return literal.empty() ? compile_regex("", pattern.place()) : literal_pattern(literal);
}

std::unique_ptr<const Pattern> literal_pattern(std::string_view text) {
  return std::make_unique<LiteralPattern>(text);
}

std::unique_ptr<const Pattern> character_pattern(bool (*test)(char32_t)) {
  return std::make_unique<CharacterPattern>(test);
}

}  // namespace pestle::text
