#include "text/tokenizer/added_tokens.hpp"

#include <algorithm>

#include "text/tokenizer/unicode.hpp"

namespace pestle::text {
namespace {

bool touches_word(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin > 0 && unicode::is_word(unicode::code_at(text, unicode::previous_offset(text, begin)))) ||
         (end < text.size() && unicode::is_word(unicode::code_at(text, end)));
}

}  // namespace

AddedTokens::AddedTokens(std::span<const AddedToken> tokens, const Model& model, const Normalizer& normalizer)
    : ids_(tokens.size()) {
  const Vocabulary& vocabulary = model.vocabulary();
  // The reference numbers the new tokens of tokenizer.json itself, whatever ids that file gives them.
  auto next_id = static_cast<TokenId>(model.size());
  const auto choose_id = [&](const AddedToken& token) {
    if (const auto known = ids_.find(token.content)) return *known;
    if (const auto known = vocabulary.find(token.content)) return *known;
    const bool is_free =
        token.wanted_id && !vocabulary.token(*token.wanted_id) && !ids_.token(*token.wanted_id);
    const TokenId id = is_free ? *token.wanted_id : next_id;
    next_id = std::max(next_id, id + 1);
    return id;
  };
  for (const AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    TrackedText text{token.content};
    if (token.normalized) normalizer.apply(text);
    entries_.push_back({token, choose_id(token), std::move(text.text)});
    ids_.add(token.content, entries_.back().id);
  }
  std::ranges::reverse(entries_);
  std::ranges::stable_sort(entries_, {}, &Entry::id);
  entries_.erase(std::ranges::unique(entries_, {}, &Entry::id).begin(), entries_.end());

  for (std::uint32_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    if (entry.text.empty()) continue;
    for (const std::string& text : {entry.token.content, entry.text})
      may_join_words_ = may_join_words_ || text.find(' ', text.find_first_not_of(' ')) != std::string::npos;
    Index& index = indexes_[static_cast<std::size_t>(entry.token.normalized ? Pass::normalized : Pass::raw)];
    index.entries.push_back(i);
    index.is_first_byte[static_cast<unsigned char>(entry.text[0])] = true;
  }
  for (Index& index : indexes_) {
    std::ranges::stable_sort(index.entries, {},
                             [&](std::uint32_t i) { return std::string_view(entries_[i].text); });
  }
}

const AddedTokens::Entry* AddedTokens::find(TokenId id) const {
  if (!ids_.token(id)) return nullptr;
  return &*std::ranges::lower_bound(entries_, id, {}, &Entry::id);
}

const AddedTokens::Entry* AddedTokens::longest_prefix(const Index& index, std::string_view text) const {
  const Entry* longest = nullptr;
  std::span<const std::uint32_t> candidates = index.entries;
  for (std::size_t depth = 0; depth < text.size(); ++depth) {
    const auto byte_at_depth = [&](std::uint32_t i) {
      const std::string& token = entries_[i].text;
      return depth < token.size() ? static_cast<unsigned char>(token[depth]) : -1;
    };
    candidates =
        std::ranges::equal_range(candidates, int{static_cast<unsigned char>(text[depth])}, {}, byte_at_depth);
    if (candidates.empty()) break;
    const Entry& shortest = entries_[candidates.front()];
    if (shortest.text.size() == depth + 1) longest = &shortest;
  }
  return longest;
}

std::pair<const AddedTokens::Entry*, std::size_t> AddedTokens::match_at(const Index& index,
                                                                        std::string_view text,
                                                                        std::size_t begin,
                                                                        std::span<const ByteRange> literal,
                                                                        const MarkupTest& is_markup) const {
  const Entry* entry = longest_prefix(index, text.substr(begin));
  if (entry != nullptr && entry->token.is_reserved(is_markup)) {
    const std::size_t end = begin + entry->text.size();
    literal = ranges_after(literal, begin);
    if (!literal.empty() && literal[0].begin < end) {
      // A user's text must not hide a token that lies wholly beside it, either.
      if (literal[0].begin <= begin) return {nullptr, std::min(end, literal[0].end)};
      entry = longest_prefix(index, text.substr(begin, literal[0].begin - begin));
    }
  }
  if (entry == nullptr) return {nullptr, begin + 1};
  const std::size_t end = begin + entry->text.size();
  const bool is_text =
      entry->token.stays_text || (entry->token.single_word && touches_word(text, begin, end));
  return {is_text ? nullptr : entry, end};
}

void AddedTokens::split(Pass pass, std::string_view text, std::span<const ByteRange> literal,
                        const MarkupTest& is_markup, const std::function<void(ByteRange)>& on_text,
                        const std::function<void(TokenId)>& on_token) const {
  const Index& index = indexes_[static_cast<std::size_t>(pass)];
  const auto may_start_token = [&](char byte) {
    return index.is_first_byte[static_cast<unsigned char>(byte)];
  };
  std::size_t reported = 0;
  std::size_t known_spaces_end = 0;
  for (std::size_t offset = 0; !index.entries.empty();) {
    const std::size_t begin = std::find_if(text.begin() + offset, text.end(), may_start_token) - text.begin();
    if (begin == text.size()) break;
    const auto [entry, end] = match_at(index, text, begin, literal, is_markup);
    offset = end;
    if (entry == nullptr) continue;
    const AddedToken& token = entry->token;
    const std::size_t text_end =
        token.strips_left ? unicode::skip_spaces_backward(text, begin, reported) : begin;
    if (reported < text_end) on_text({reported, text_end});
    // As in the reference, white space that one token strips is still searched for others.
    if (token.strips_right) known_spaces_end = unicode::skip_spaces(text, std::max(end, known_spaces_end));
    const std::size_t token_end = token.strips_right ? known_spaces_end : end;
    if (!token.strips_left || reported < token_end) on_token(entry->id);
    reported = token_end;
  }
  if (reported < text.size()) on_text({reported, text.size()});
}

std::span<const ByteRange> ranges_after(std::span<const ByteRange> ranges, std::size_t offset) {
  return {std::ranges::upper_bound(ranges, offset, {}, &ByteRange::end), ranges.end()};
}

}  // namespace pestle::text
