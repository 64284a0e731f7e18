// Regular expressions through PCRE2, without its Unicode tables, which are older than the reference's.
//
// Spelling out `\p{L}` as ranges would make matching slow and large patterns too big to compile. Instead, the
// characters beyond ASCII are sorted into the few classes that the pattern can tell apart, and PCRE2 sees a
// text in which each is replaced by its class's stand-in. Every set then becomes a small bitmap.
#include "text/tokenizer/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <map>
#include <new>

#include "base/error.hpp"
#include "text/tokenizer/regex_syntax.hpp"
#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

constexpr char32_t ascii_limit = 0x80;

template <class Type>
using Owned = std::unique_ptr<Type, void (*)(Type*)>;

template <class Type>
Owned<Type> own(Type* pointer, void (*release)(Type*)) {
  if (pointer == nullptr) throw std::bad_alloc();
  return {pointer, release};
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  const int size = pcre2_get_error_message(error, message.data(), message.size());
  return {message.begin(), message.begin() + std::max(size, 0)};
}

/// Gives one stand-in, from U+0080 on, to all characters beyond ASCII that are in the same sets of a pattern.
class Alphabet {
 public:
  explicit Alphabet(const std::vector<RegexPart>& parts) : starts_{ascii_limit} {
    std::vector<const CodePointSet*> sets;
    for (const RegexPart& part : parts) {
      const auto* set = std::get_if<CodePointSet>(&part);
      if (set == nullptr || std::ranges::any_of(sets, [&](const auto* known) { return *known == *set; }))
        continue;
      sets.push_back(set);
      std::ranges::copy_if(set->edges(), std::back_inserter(starts_),
                           [](char32_t edge) { return edge > ascii_limit; });
    }
    std::ranges::sort(starts_);
    starts_.erase(std::unique(starts_.begin(), starts_.end()), starts_.end());

    for (char32_t code = 0; code < ascii_limit; ++code) examples_.push_back(code);
    std::map<std::string, char32_t> stand_in_of_memberships;
    std::string memberships;
    for (const char32_t start : starts_) {
      memberships.clear();
      for (const CodePointSet* set : sets) memberships += set->contains(start) ? '1' : '0';
      const auto [entry, is_new] = stand_in_of_memberships.try_emplace(memberships, examples_.size());
      if (is_new) examples_.push_back(start);
      stand_ins_.push_back(entry->second);
    }
  }

  /// The PCRE2 class that matches the stand-ins of `set`.
  std::string spell(const CodePointSet& set) const {
    std::string ranges;
    for (std::size_t first = 0; first < examples_.size(); ++first) {
      if (!set.contains(examples_[first])) continue;
      std::size_t last = first;
      while (last + 1 < examples_.size() && set.contains(examples_[last + 1])) ++last;
      ranges += fmt::format("\\x{{{:x}}}", first);
      if (last > first) ranges += fmt::format("-\\x{{{:x}}}", last);
      first = last;
    }
    return ranges.empty() ? "(?:(?!))" : fmt::format("[{}]", ranges);
  }

  void translate(std::string_view text, std::string& translated) const {
    translated.clear();
    for (std::size_t offset = 0; offset < text.size();) {
      const char32_t code = utf8::next(text, offset);
      if (code < ascii_limit) {
        translated += static_cast<char>(code);
      } else {
        utf8::append(translated, stand_ins_[std::ranges::upper_bound(starts_, code) - starts_.begin() - 1]);
      }
    }
  }

 private:
  /// Where each range of like characters starts, and the range's stand-in.
  std::vector<char32_t> starts_;
  std::vector<char32_t> stand_ins_;
  /// For each stand-in, a character that it stands for.
  std::vector<char32_t> examples_;
};

struct Workspace {
  Owned<pcre2_match_data> match = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack{nullptr, pcre2_jit_stack_free};
  std::string translated;
};

/// Turns offsets in `translated` into those of the same characters in `text`.
void restore_offsets(std::string_view translated, std::string_view text, std::vector<ByteRange>& ranges) {
  std::size_t in_translated = 0;
  std::size_t in_text = 0;
  const auto restore = [&](std::size_t offset) {
    while (in_translated < offset) {
      utf8::next(translated, in_translated);
      utf8::next(text, in_text);
    }
    return in_text;
  };
  for (ByteRange& range : ranges) range = {restore(range.begin), restore(range.end)};
}

class Regex final : public Pattern {
 public:
  Regex(const std::vector<RegexPart>& parts, std::string place) : place_(std::move(place)), alphabet_(parts) {
    std::string source = "(*LF)";
    for (const RegexPart& part : parts) {
      const auto* set = std::get_if<CodePointSet>(&part);
      source += set != nullptr ? alphabet_.spell(*set) : std::get<std::string>(part);
    }
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(code_units(source), source.size(), PCRE2_UTF | PCRE2_MULTILINE, &error, &offset,
                              nullptr));
    if (!code_) fail("{}: cannot use the regular expression: {}", place_, pcre2_message(error));
    // Where the system forbids generated code, PCRE2 interprets the pattern.
    match_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0 ? pcre2_jit_match : pcre2_match;
  }

 private:
  void search(std::string_view text, Matches& matches) const override {
    if (!matches.workspace) matches.workspace = std::make_shared<Workspace>();
    Workspace& workspace = *static_cast<Workspace*>(matches.workspace.get());
    const bool ascii = std::ranges::none_of(text, utf8::is_continuation);
    if (!ascii) alphabet_.translate(text, workspace.translated);
    const std::string_view subject = ascii ? text : workspace.translated;

    // Enough to backtrack over the whole text many times, but not for ever.
    const std::size_t step_limit = 10'000'000 + 64 * subject.size();
    pcre2_set_match_limit(workspace.context.get(),
                          std::min<std::size_t>(step_limit, std::numeric_limits<std::uint32_t>::max()));

    std::vector<ByteRange>& ranges = matches.ranges;
    for (std::size_t offset = 0; const std::optional<ByteRange> match = find(subject, offset, workspace);) {
      // An empty match does not count right after another match.
      if (ranges.empty() || match->end != ranges.back().end) matches.add(*match);
      if (match->end == subject.size()) break;
      offset = match->begin < match->end ? match->end : unicode::next_offset(subject, match->end);
    }
    if (!ascii) restore_offsets(subject, text, ranges);
  }

  std::optional<ByteRange> find(std::string_view subject, std::size_t offset, Workspace& workspace) const {
    const int status = match_(code_.get(), code_units(subject), subject.size(), offset, PCRE2_NO_UTF_CHECK,
                              workspace.match.get(), workspace.context.get());
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status == PCRE2_ERROR_JIT_STACKLIMIT && !workspace.stack) {
      // A repeated group needs room for each turn. The space is reserved, and committed only as it is used.
      workspace.stack = own(pcre2_jit_stack_create(1U << 20, 1U << 30, nullptr), pcre2_jit_stack_free);
      pcre2_jit_stack_assign(workspace.context.get(), nullptr, workspace.stack.get());
      return find(subject, offset, workspace);
    }
    if (status < 0)
      fail("{}: the regular expression gave up on this text: {}", place_, pcre2_message(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(workspace.match.get());
    return ByteRange{bounds[0], bounds[1]};
  }

  std::string place_;
  Alphabet alphabet_;
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  decltype(&pcre2_match) match_ = nullptr;
};

}  // namespace

std::unique_ptr<const Pattern> compile_regex(std::string_view pattern, std::string place) {
  const std::vector<RegexPart> parts = parse_regex(pattern, place);
  return std::make_unique<Regex>(parts, std::move(place));
}

}  // namespace pestle::text
