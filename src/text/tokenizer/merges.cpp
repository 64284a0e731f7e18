#include "text/tokenizer/merges.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "base/work_watch.hpp"
#include "text/tokenizer/hash.hpp"

namespace pestle::text {
namespace {

/// Up to this many symbols, looking at every pair for each merge is faster than keeping a heap.
constexpr std::size_t longest_scanned_word = 48;

}  // namespace

MergeTable::MergeTable(std::vector<Merge> merges)
    : merges_(std::move(merges)), slots_(std::bit_ceil(merges_.size() + merges_.size() / 2 + 1)) {
  for (Rank rank = 0; rank < merges_.size(); ++rank) {
    const Merge& ahead = merges_[std::min(rank + prefetch_distance, merges_.size() - 1)];
    __builtin_prefetch(&slots_[home(ahead.left, ahead.right)]);
    const Merge& merge = merges_[rank];
    slots_[probe(merge.left, merge.right)] = {merge.left, merge.right, rank};
  }
}

std::size_t MergeTable::home(TokenId left, TokenId right) const {
  return mix(static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint64_t>(right)) &
         (slots_.size() - 1);
}

std::size_t MergeTable::probe(TokenId left, TokenId right) const {
  for (std::size_t index = home(left, right);; index = (index + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[index];
    if (slot.rank == no_merge || (slot.left == left && slot.right == right)) return index;
  }
}

std::size_t Merger::merge(std::span<TokenId> symbols) {
  if (symbols.size() < 2) return symbols.size();
  return symbols.size() <= longest_scanned_word ? merge_by_scanning(symbols) : merge_by_heap(symbols);
}

std::size_t Merger::merge_by_scanning(std::span<TokenId> symbols) const {
  std::array<MergeTable::Rank, longest_scanned_word> ranks{};
  std::size_t pairs = symbols.size() - 1;
  const auto look_up = [&](std::size_t i) { ranks[i] = table_.rank(symbols[i], symbols[i + 1]); };
  for (std::size_t i = 0; i < pairs; ++i) look_up(i);
  while (pairs > 0) {
    const std::size_t best = std::min_element(ranks.begin(), ranks.begin() + pairs) - ranks.begin();
    if (ranks[best] == MergeTable::no_merge) break;
    symbols[best] = table_.result(ranks[best]);
    for (std::size_t i = best + 1; i < pairs; ++i) {
      symbols[i] = symbols[i + 1];
      ranks[i] = ranks[i + 1];
    }
    --pairs;
    if (best > 0) look_up(best - 1);
    if (best < pairs) look_up(best);
  }
  return pairs + 1;
}

std::size_t Merger::merge_by_heap(std::span<TokenId> symbols) {
  const auto end = static_cast<std::uint32_t>(symbols.size());
  // Each symbol has a link, and about two entries in the heap.
  check_work(symbols.size() * (sizeof(TokenId) + sizeof(Link) + 2 * sizeof(std::uint64_t)));
  const auto look_up = [&](std::uint32_t position) {
    Link& link = links_[position];
    link.rank = link.next == end ? MergeTable::no_merge : table_.rank(symbols[position], symbols[link.next]);
    if (link.rank == MergeTable::no_merge) return;
    heap_.push_back(std::uint64_t{link.rank} << 32 | position);
    std::ranges::push_heap(heap_, std::greater());
  };
  links_.resize(end);
  for (std::uint32_t position = 0; position < end; ++position) {
    check_work();
    links_[position] = {position - 1, position + 1, MergeTable::no_merge};
    look_up(position);
  }
  while (!heap_.empty()) {
    check_work();
    std::ranges::pop_heap(heap_, std::greater());
    const auto rank = static_cast<MergeTable::Rank>(heap_.back() >> 32);
    const auto position = static_cast<std::uint32_t>(heap_.back());
    heap_.pop_back();
    Link& link = links_[position];
    if (link.rank != rank) continue;  // An earlier merge took one of the pair.
    symbols[position] = table_.result(rank);
    links_[link.next].rank = MergeTable::no_merge;
    link.next = links_[link.next].next;
    if (link.next != end) links_[link.next].previous = position;
    if (position > 0) look_up(link.previous);
    look_up(position);
  }
  std::size_t count = 0;
  for (std::uint32_t position = 0; position != end; position = links_[position].next) {
    symbols[count++] = symbols[position];
  }
  return count;
}

}  // namespace pestle::text
