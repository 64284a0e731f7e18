#include "engine/picture_runs.hpp"

#include <algorithm>
#include <iterator>

namespace pestle::engine {
namespace {

const PictureRun* last_run_before(const std::vector<PictureRun>& runs, std::int64_t position) {
  const auto next =
      std::ranges::partition_point(runs, [&](const PictureRun& run) { return run.tokens.begin < position; });
  return next == runs.begin() ? nullptr : &*std::prev(next);
}

}  // namespace

Digest PictureRuns::key_before(std::int64_t position) const {
  const PictureRun* run = last_run_before(each, position);
  return run == nullptr ? Digest{} : run->key;
}

const PictureRun* PictureRuns::cut_by(std::int64_t position) const {
  const PictureRun* run = last_run_before(each, position);
  return run != nullptr && run->is_seen_whole && position < run->tokens.end ? run : nullptr;
}

void PictureRuns::add_to(Batch& batch, Range positions) const {
  if (each.empty()) return;
  const std::int64_t first_token = std::ssize(batch.token_ids) - positions.size();
  std::int64_t position = positions.begin;
  const auto set = [&](std::vector<std::int32_t>& list, std::int64_t value) {
    list.resize(first_token + position - positions.begin);
    list.push_back(static_cast<std::int32_t>(value));
  };
  // Under M-RoPE a picture takes only as many positions as its longer side has rows.
  std::int64_t skipped = 0;
  const auto set_shifts = [&](std::int64_t time, std::int64_t height, std::int64_t width) {
    set(batch.time_shifts, time - skipped);
    set(batch.height_shifts, height - skipped);
    set(batch.width_shifts, width - skipped);
  };
  for (const PictureRun& run : each) {
    for (; position < std::min(run.tokens.begin, positions.end); ++position) set_shifts(0, 0, 0);
    for (; position < std::min(run.tokens.end, positions.end); ++position) {
      const std::int64_t row = position - run.tokens.begin;
      batch.token_ids[first_token + position - positions.begin] = run.token;
      set(batch.picture_flags, 1);
      set(batch.feature_rows, std::ssize(batch.features) / run.columns);
      set(batch.lookaheads, run.tokens.end - position - 1);
      set_shifts(-row, row / run.grid_width - row, row % run.grid_width - row);
      const float* const values = run.rows.get() + row * run.columns;
      batch.features.insert(batch.features.end(), values, values + run.columns);
    }
    skipped += run.tokens.size() - std::max(run.grid_width, run.tokens.size() / run.grid_width);
  }
  for (; position < positions.end; ++position) set_shifts(0, 0, 0);
}

}  // namespace pestle::engine
