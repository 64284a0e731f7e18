#include "text/conversation/result_order.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/error.hpp"

namespace pestle::text {
namespace {

/// A message's index, and that of one of its calls.
using CallPlace = std::pair<std::size_t, std::size_t>;

/// Finds the call of each result.
class CallMatcher {
 public:
  explicit CallMatcher(const std::vector<ToolTurn>& turns) : turns_(turns) {
    for (std::size_t i = 0; i < turns.size(); ++i) {
      if (!turns[i].calls.empty()) open_calls(i);
      if (turns[i].result) match_by_id(i);
    }
    match_unlabelled();
  }

  std::optional<CallPlace> call_of(std::size_t result) const {
    const auto found = call_of_result_.find(result);
    return found == call_of_result_.end() ? std::nullopt : std::optional(found->second);
  }
  bool is_answered(const CallPlace& call) const { return answered_.contains(call); }

 private:
  using Queue = std::list<CallPlace>;

  void open_calls(std::size_t message) {
    match_unlabelled();
    latest_by_name_.clear();
    latest_.clear();
    latest_has_ids_ = false;
    const std::vector<CallLabel>& calls = turns_[message].calls;
    // Some clients number each turn's calls afresh, or give them all one id.
    for (const CallLabel& call : calls) by_id_.erase(call.id);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      latest_has_ids_ = latest_has_ids_ || !calls[i].id.empty();
      by_id_[calls[i].id].emplace_back(message, i);
      latest_by_name_[calls[i].name].emplace_back(message, i);
      latest_.emplace_back(message, i);
    }
  }

  void match_by_id(std::size_t result) {
    const std::string& id = turns_[result].result->id;
    const auto found = by_id_.find(id);
    if (id.empty() || (found == by_id_.end() && !latest_has_ids_)) return unlabelled_.push_back(result);
    if (found == by_id_.end())
      reject_argument("{} is '{}', which no earlier call has", turns_[result].id_path, id);
    if (!take(found->second, result))
      reject_argument("{} is '{}', whose call has a result already", turns_[result].id_path, id);
  }

  /// Last, so that they take no call that a later result names.
  void match_unlabelled() {
    for (const std::size_t result : std::exchange(unlabelled_, {})) {
      if (!take(latest_by_name_[turns_[result].result->name], result)) take(latest_, result);
    }
  }

  /// Gives `result` the first of `calls` that is still open, if any is.
  bool take(Queue& calls, std::size_t result) {
    while (!calls.empty() && !answered_.insert(calls.front()).second) calls.pop_front();
    if (!calls.empty()) call_of_result_[result] = calls.front();
    return !calls.empty();
  }

  const std::vector<ToolTurn>& turns_;
  std::map<std::string, Queue> by_id_;
  // Of the latest message that has calls.
  Queue latest_;
  std::map<std::string, Queue> latest_by_name_;
  bool latest_has_ids_ = true;
  std::vector<std::size_t> unlabelled_;

  std::map<std::size_t, CallPlace> call_of_result_;
  std::set<CallPlace> answered_;
};

}  // namespace

std::vector<PlacedMessage> order_results(const std::vector<ToolTurn>& turns, bool may_be_late) {
  const CallMatcher matcher(turns);
  std::vector<PlacedMessage> placed(turns.size());
  // A message sorts by the message that it must follow, and then by the call that it answers.
  std::vector<std::pair<std::size_t, std::optional<CallPlace>>> ranks(turns.size());
  std::size_t last_other = 0;
  std::size_t last_speaker = 0;
  for (std::size_t i = 0; i < turns.size(); ++i) {
    std::vector<std::size_t> calls(turns[i].calls.size());
    std::iota(calls.begin(), calls.end(), 0);
    std::ranges::stable_partition(calls, [&](std::size_t call) { return matcher.is_answered({i, call}); });
    placed[i] = {i, std::move(calls)};

    if (!turns[i].result) {
      last_speaker = i;
      if (may_be_late && turns[i].calls.empty()) last_other = i;
      ranks[i] = {i, std::nullopt};
    } else if (const std::optional<CallPlace> call = matcher.call_of(i)) {
      ranks[i] = {std::max(call->first, last_other), call};
    } else {
      ranks[i] = {last_speaker, CallPlace{i, 0}};
    }
  }
  std::ranges::stable_sort(placed, {}, [&](const PlacedMessage& message) { return ranks[message.index]; });
  return placed;
}

}  // namespace pestle::text
