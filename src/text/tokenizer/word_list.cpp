#include "text/tokenizer/word_list.hpp"

#include <cstddef>

#include "text/tokenizer/prefix_finder.hpp"
#include "text/tokenizer/unicode.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace pestle::text {
namespace {

class WordListPattern final : public Pattern {
 public:
  explicit WordListPattern(std::span<const std::string_view> words) : words_(words) {}

 private:
  void search(std::string_view text, Matches& matches) const override {
    for (std::size_t begin = 0; begin < text.size();) {
      std::size_t longest = 0;
      finder_.for_each(text.substr(begin), [&](std::size_t size, TokenId /*id*/) { longest = size; });
      if (longest > 0) matches.add({begin, begin + longest});
      begin = longest > 0 ? begin + longest : unicode::next_offset(text, begin);
    }
  }

  Vocabulary words_;
  PrefixFinder finder_{words_};
};

}  // namespace

std::unique_ptr<const Pattern> word_list_pattern(std::span<const std::string_view> words) {
  return std::make_unique<WordListPattern>(words);
}

}  // namespace pestle::text
