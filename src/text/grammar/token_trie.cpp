#include "text/grammar/token_trie.hpp"

#include <algorithm>
#include <span>

#include "text/grammar/matcher.hpp"

namespace pestle::text {

TokenTrie::TokenTrie(std::vector<Entry> tokens) {
  std::sort(tokens.begin(), tokens.end());
  std::vector<std::size_t> path;
  const auto leave_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view previous;
  for (const auto& [bytes, id] : tokens) {
    const std::size_t shared =
        std::mismatch(bytes.begin(), bytes.end(), previous.begin(), previous.end()).first - bytes.begin();
    // A second token with the same bytes gets a last node of its own.
    leave_to(std::min(shared, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      Node node{};
      node.byte = static_cast<std::uint8_t>(bytes[path.size()]);
      node.depth = path.size();
      node.token = id;
      path.push_back(nodes_.size());
      nodes_.push_back(node);
    }
    nodes_.back().has_token = 1;
    longest_ = std::max(longest_, bytes.size());
    previous = bytes;
  }
  leave_to(0);
}

std::size_t TokenTrie::allow_matches(Matcher& matcher, Walk& walk, TokenMask& mask, std::size_t steps) const {
  const std::size_t pause_below = matcher.work_left() - std::min(steps, matcher.work_left());
  const std::span<Matcher::State> states = walk.states;
  std::size_t visited = 0;
  std::size_t i = walk.node;
  for (const std::size_t end = nodes_.size(); i < end && matcher.work_left() >= pause_below; ++visited) {
    const Node node = nodes_[i];
    const Matcher::State next = matcher.next(states[node.depth], node.byte);
    if (next == Matcher::dead) {
      i = node.end;
      continue;
    }
    states[node.depth + 1] = next;
    mask[node.token / 64] |= static_cast<std::uint64_t>(node.has_token) << node.token % 64;
    ++i;
  }
  walk.node = i;
  return visited;
}

}  // namespace pestle::text
