#include "text/grammar/mask_builder.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace pestle::text {

MaskBuilder::MaskBuilder(Matcher& matcher, const TokenTable& tokens, Matcher::State state)
    : matcher_(matcher), tokens_(tokens), state_(state), mask_(tokens.mask_words()) {
  const Matcher::Position& position = matcher.position(state);
  const auto reads_specials = [](const Matcher::Item& item) {
    return item.terminal->kind == GrammarNode::Kind::literal ||
           item.terminal->kind == GrammarNode::Kind::free_text;
  };
  if (std::ranges::any_of(position.items, reads_specials)) parts_ += tokens.special_ids().size();
  if (!position.is_complete) return;
  for (const TokenId id : tokens.end_ids()) allow_token(mask_, id);
}

std::size_t MaskBuilder::advance(std::size_t steps) {
  if (trie_ != nullptr) {
    constexpr std::size_t nodes_per_step = 8;
    const std::size_t visited = trie_->allow_matches(matcher_, walk_, mask_, steps);
    if (trie_->has_ended(walk_)) trie_ = nullptr;
    return visited / nodes_per_step;
  }
  const std::size_t part = next_part_++;
  if (part < plain_groups) {
    begin_plain(part);
  } else if (part == plain_groups) {
    begin_walk(tokens_.others(), state_);
  } else {
    const TokenId id = tokens_.special_ids()[part - plain_groups - 1];
    if (matcher_.allows_special(state_, tokens_[id].bytes)) allow_token(mask_, id);
  }
  return matcher_.position(state_).items.size();
}

void MaskBuilder::begin_plain(std::size_t group) {
  std::uint32_t reach = 0;
  Matcher::Position undecided;
  for (const Matcher::Item& item : matcher_.position(state_).items) {
    const std::optional<std::uint32_t> length = plain_reach(item, group);
    if (!length) undecided.items.push_back(item);
    reach = std::max(reach, length.value_or(0));
    if (reach == max_plain_length) break;
  }
  const auto& [trie, up_to] = tokens_.plain(group);
  if (reach > 0) allow_tokens(mask_, up_to[reach]);
  if (reach < max_plain_length) begin_walk(trie, matcher_.state_of(undecided));
}

void MaskBuilder::begin_walk(const TokenTrie& trie, Matcher::State from) {
  if (from == Matcher::dead) return;
  trie_ = &trie;
  walk_ = trie.walk_from(from);
}

}  // namespace pestle::text
