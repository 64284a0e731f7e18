#include "text/tokenizer/pre_tokenizer.hpp"

#include <cstdint>
#include <utility>

#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/metaspace.hpp"
#include "text/tokenizer/pattern.hpp"
#include "text/tokenizer/scanners.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

using Step = PreTokenizer::Step;

/// What becomes of a delimiter.
enum class Behavior : std::uint8_t { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Field& step) {
  const std::string_view name = step.string("behavior", "Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  step["behavior"].reject_kind("Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
}

/// Whether two neighbouring stretches, each a delimiter or not, belong to one word.
bool joins(Behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case Behavior::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Behavior::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Behavior::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

void cut(const Segment& segment, std::span<const ByteRange> matches, Behavior behavior, bool invert,
         const SegmentSink& next) {
  ByteRange word;
  bool ends_with_delimiter = false;
  const auto flush = [&] {
    const bool removed = behavior == Behavior::removed && ends_with_delimiter;
    if (word.begin < word.end && !removed) next(segment.slice(word.begin, word.end));
    word.begin = word.end;
  };
  const auto extend = [&](std::size_t end, bool is_delimiter) {
    if (!joins(behavior, ends_with_delimiter, is_delimiter)) flush();
    word.end = end;
    ends_with_delimiter = is_delimiter;
  };
  for (const ByteRange& match : matches) {
    if (word.end < match.begin) extend(match.begin, invert);
    extend(match.end, !invert);
  }
  if (word.end < segment.text.size()) extend(segment.text.size(), invert);
  flush();
}

Step split(std::shared_ptr<const Pattern> pattern, Behavior behavior, bool invert = false) {
  return [pattern = std::move(pattern), behavior, invert](SegmentSink next) {
    return [=, next = std::move(next), matches = Matches()](const Segment& segment) mutable {
      cut(segment, pattern->find_all(segment.text, matches), behavior, invert, next);
    };
  };
}

/// Cuts a segment into consecutive words; `word_end` is given the text and where a word begins.
template <class WordEnd>
Step scan(WordEnd word_end) {
  return [word_end](SegmentSink next) {
    return [word_end, next = std::move(next)](const Segment& segment) {
      for (std::size_t begin = 0, end = 0; begin < segment.text.size(); begin = end) {
        end = word_end(segment.text, begin);
        next(segment.slice(begin, end));
      }
    };
  };
}

/// Replaces each segment by what `convert` appends to an empty string.
template <class Convert>
Step rewrite(Convert convert) {
  return [convert = std::move(convert)](SegmentSink next) {
    return [convert, next = std::move(next), text = std::string()](const Segment& segment) mutable {
      text.clear();
      if (segment.lead > 0) convert(segment.slice(0, std::min(segment.lead, segment.text.size())), text);
      const std::size_t lead = text.size();
      text.clear();
      convert(segment, text);
      next({text, lead});
    };
  };
}

void prefix_with_space(const Segment& segment, std::string& result) {
  if (!segment.text.starts_with(' ')) result += ' ';
  result += segment.text;
}

void spell_as_bytes(const Segment& segment, std::string& result) { spell_bytes(segment.text, result); }

std::vector<Step> byte_level_steps(const Field& step) {
  std::vector<Step> steps;
  if (step.flag("add_prefix_space", true)) steps.push_back(rewrite(prefix_with_space));
  if (step.flag("use_regex", true)) steps.push_back(scan(scan_gpt2));
  steps.push_back(rewrite(spell_as_bytes));
  return steps;
}

std::vector<Step> metaspace_steps(const Field& step) {
  const MetaspaceOptions options(step);
  std::vector<Step> steps{rewrite([options](const Segment& segment, std::string& result) {
    using enum MetaspaceOptions::Prepend;
    const bool wants_mark = options.prepend == always || (options.prepend == first && segment.lead > 0);
    if (wants_mark && !segment.text.starts_with(' ') && !segment.text.starts_with(options.mark))
      result += options.mark;
    for (const char byte : segment.text) {
      if (byte == ' ') {
        result += options.mark;
      } else {
        result += byte;
      }
    }
  })};
  if (step.flag("split", true))
    steps.push_back(split(literal_pattern(options.mark), Behavior::merged_with_next));
  return steps;
}

Step read_split(const Field& step) {
  const Behavior behavior = read_behavior(step);
  const bool invert = step.flag("invert", false);
  const Scanner scanner = find_scanner(step["pattern"].string("Regex", ""));
  const bool keeps_each_match = behavior == Behavior::isolated || (behavior == Behavior::removed && invert);
  if (scanner != nullptr && keeps_each_match) return scan(scanner);
  return split(read_pattern(step["pattern"]), behavior, invert);
}

Step read_fixed_length(const Field& step) {
  const std::optional<Field> field = step.find("length");
  const std::size_t length = field ? field->count() : 5;
  if (length == 0) step["length"].reject("must be at least 1");
  return scan([length](std::string_view text, std::size_t offset) {
    for (std::size_t i = 0; i < length && offset < text.size(); ++i) utf8::next(text, offset);
    return offset;
  });
}

std::vector<Step> read_steps(const Field& step) {
  const auto at_spaces = [] { return split(character_pattern(unicode::is_space), Behavior::removed); };
  const auto at = [](bool (*test)(char32_t), Behavior behavior) {
    return split(character_pattern(test), behavior);
  };
  const std::string_view type = step["type"].string();
  if (type == "BertPreTokenizer") return {at_spaces(), at(unicode::is_punctuation, Behavior::isolated)};
  if (type == "ByteLevel") return byte_level_steps(step);
  if (type == "CharDelimiterSplit")
    return {split(literal_pattern(step["delimiter"].character()), Behavior::removed)};
  if (type == "Digits") {
    return {at(unicode::is_numeric,
               step.flag("individual_digits", false) ? Behavior::isolated : Behavior::contiguous)};
  }
  if (type == "FixedLength") return {read_fixed_length(step)};
  if (type == "Metaspace") return metaspace_steps(step);
  if (type == "Punctuation") return {at(unicode::is_punctuation, read_behavior(step))};
  if (type == "Split") return {read_split(step)};
  if (type == "Whitespace") return {at_spaces(), at(unicode::is_word, Behavior::contiguous)};
  if (type == "WhitespaceSplit") return {at_spaces()};
  step["type"].reject_kind(
      "BertPreTokenizer, ByteLevel, CharDelimiterSplit, Digits, FixedLength, Metaspace, Punctuation, "
      "Sequence, Split, Whitespace and WhitespaceSplit");
}

bool removes_spaces(const Field& step) {
  const std::string_view type = step["type"].string();
  return type == "BertPreTokenizer" || type == "Whitespace" || type == "WhitespaceSplit";
}

bool cuts_at_spaces(const Field& step) {
  const std::string_view type = step["type"].string();
  if (type == "ByteLevel") return step.flag("use_regex", true);
  if (type == "Metaspace") return step.flag("split", true);
  return removes_spaces(step);
}

}  // namespace

PreTokenizer::PreTokenizer(const std::optional<Field>& component) {
  for (const Field& field : steps_of(component, "pretokenizers")) {
    if (steps_.empty()) cuts_before_spaces_ = cuts_at_spaces(field);
    for (Step& step : read_steps(field)) steps_.push_back(std::move(step));
    drops_spaces_ = drops_spaces_ || removes_spaces(field);
    leaves_bytes_to_spell_ = field["type"].string() == "ByteLevel";
  }
  if (leaves_bytes_to_spell_) steps_.pop_back();
}

void PreTokenizer::isolate(std::shared_ptr<const Pattern> pattern) {
  steps_.push_back(split(std::move(pattern), Behavior::isolated));
}

SegmentSink PreTokenizer::connect(SegmentSink words) const {
  for (std::size_t i = steps_.size(); i > 0; --i) words = steps_[i - 1](std::move(words));
  return words;
}

}  // namespace pestle::text
