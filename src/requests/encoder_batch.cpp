#include "requests/encoder_batch.hpp"

#include <algorithm>

namespace pestle {
namespace {

/// Returns false if `work` throws, which fails the tasks. Those that were cancelled are left for the loop.
bool attempt_for(std::span<Encoding* const> tasks, FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const std::exception&) {
    for (Encoding* task : tasks) {
      if (!task->is_cancelled()) task->abandon(std::current_exception());
    }
    return false;
  }
}

}  // namespace

/// Tasks go in by the work that they have left, so a small one overtakes a large one. The oldest leads if the
/// last batch passed it over, so none starves. Others join only if they can end, and so hold nobody up.
void EncoderBatch::fill(std::span<Encoding* const> tasks) {
  if (tasks.empty()) return;
  std::vector<Encoding*> order(tasks.begin(), tasks.end());
  std::ranges::stable_sort(order.begin() + (is_turn_of_oldest_ ? 1 : 0), order.end(), {},
                           &Encoding::cost_left);
  std::int64_t room = max_cost_;
  for (Encoding* task : order) {
    if (task != order.front() && task->cost_left() > room) break;
    if (attempt_for({&task, 1}, [&] { room -= task->read_rows(room); })) members_.push_back(task);
  }
  is_turn_of_oldest_ = std::ranges::count(members_, tasks.front()) == 0;
}

void EncoderBatch::step() {
  if (members_.empty()) return;
  ++stats_.batches;
  std::vector<const EncoderRow*> rows;
  for (const Encoding* task : members_) {
    for (const EncoderRow& row : task->rows()) rows.push_back(&row);
  }
  const auto require_wanted = [this] {
    if (std::ranges::all_of(members_, &Task::is_cancelled)) throw WorkStopped();
  };
  if (!attempt_for(members_, [&] { run_rows(encoder_, rows, require_wanted); })) return;
  for (const EncoderRow* row : rows) {
    ++stats_.inputs;
    stats_.tokens += std::ssize(row->input.ids);
    if (row->input.truncated) ++stats_.truncated_inputs;
  }
  for (Encoding* task : members_) attempt_for({&task, 1}, [&] { task->keep_rows(); });
}

}  // namespace pestle
