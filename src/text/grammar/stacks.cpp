#include "text/grammar/stacks.hpp"

#include <algorithm>
#include <utility>

namespace pestle::text {
namespace {

constexpr std::size_t bytes_per_entry = 96;
/// How far down stacks may be alike and yet differ below. It bounds the recursion.
constexpr int max_union_depth = 2048;

[[noreturn]] void reject_as_ambiguous() {
  reject_argument(
      "the schema or grammar is too ambiguous: too many of its alternatives fit the reply so far");
}

}  // namespace

void spend_work(std::size_t& left, std::size_t steps) {
  if (steps > left) reject_as_ambiguous();
  left -= steps;
}

Stacks::Id Stacks::intern(std::vector<Frame> frames) {
  const auto [entry, is_new] = ids_.try_emplace(std::move(frames), sets_.size());
  if (is_new) {
    sets_.push_back(&entry->first);
    bytes_ += bytes_per_entry + entry->first.size() * sizeof(Frame);
  }
  return entry->second;
}

Stacks::Id Stacks::unite(std::vector<Id> sets, std::size_t& work_left, int depth) {
  std::sort(sets.begin(), sets.end());
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  if (sets.size() == 1) return sets[0];
  if (const auto known = unions_.find(sets); known != unions_.end()) return known->second;
  if (depth == max_union_depth) reject_as_ambiguous();

  std::map<Frame, std::vector<Id>> below;
  for (const Id set : sets) {
    spend_work(work_left, 1 + tops(set).size() / 4);
    for (const Frame& frame : tops(set)) below[{frame.node, frame.done}].push_back(frame.below);
  }
  std::vector<Frame> frames;
  frames.reserve(below.size());
  for (auto& [top, lower] : below)
    frames.push_back({top.node, top.done, unite(std::move(lower), work_left, depth + 1)});
  bytes_ += bytes_per_entry + sets.size() * sizeof(Id);
  return unions_[std::move(sets)] = intern(std::move(frames));
}

void Stacks::keep_only(std::span<Id> kept) {
  std::vector<bool> needed(sets_.size());
  for (const Id set : kept) needed[set] = true;
  for (Id set = sets_.size(); set-- > 0;) {
    if (!needed[set]) continue;
    for (const Frame& frame : tops(set)) needed[frame.below] = true;
  }
  Stacks fresh;
  std::vector<Id> new_ids(sets_.size());
  for (Id set = 0; set < sets_.size(); ++set) {
    if (!needed[set]) continue;
    std::vector<Frame> frames = *sets_[set];
    for (Frame& frame : frames) frame.below = new_ids[frame.below];
    new_ids[set] = fresh.intern(std::move(frames));
  }
  for (Id& set : kept) set = new_ids[set];
  *this = std::move(fresh);
}

}  // namespace pestle::text
