// A source's pages are a path of their own in the tree. Its sequence's salt stands for all that it holds, so
// they need no tokens to be told apart.
#include <array>

#include "engine/memory/sequence_memory.hpp"

namespace pestle::engine {
namespace {

/// No page of a decoder's has these.
constexpr auto no_tokens = [] {
  std::array<TokenId, device::page_tokens> tokens{};
  tokens.fill(-1);
  return tokens;
}();

Parent end_of_source(const Sequence& sequence) {
  return {sequence.source_pages.empty() ? no_page : sequence.source_pages.back(), sequence.sharing.salt};
}

}  // namespace

void SequenceMemory::find_source(Sequence& sequence) {
  while (sequence.sharing.is_on && sequence.missing_source_pages() > 0) {
    const PagePool::Match match = pool_.find(end_of_source(sequence), no_tokens);
    if (match.tokens == 0) return;
    pool_.hold(match.page);
    sequence.source_pages.push_back(match.page);
  }
}

/// Others can find the pages at once, since no token is computed before the step's sources are. Those that
/// were found are written again, with the same bits.
void SequenceMemory::reserve_source(Sequence& sequence) {
  while (sequence.missing_source_pages() > 0) {
    const PageId page = pool_.take();
    sequence.source_pages.push_back(
        sequence.sharing.is_on ? pool_.publish(page, end_of_source(sequence), no_tokens) : page);
    sequence.has_encoded_source = true;
  }
}

void SequenceMemory::release_source(Sequence& sequence) {
  for (; !sequence.source_pages.empty(); sequence.source_pages.pop_back())
    pool_.release(sequence.source_pages.back());
}

}  // namespace pestle::engine
