#include "engine/memory/capacity.hpp"

#include <algorithm>

namespace pestle::engine {
namespace {

/// Enough that sharing pages is not what limits a batch: four million tokens of context.
constexpr std::int64_t shared_page_entries = 1 << 16;

/// The most that a window can touch.
std::int64_t window_pages(const compiler::PageShape& shape) { return pages_for(shape.window) + 1; }

}  // namespace

Capacity Capacity::of(const compiler::Plan& plan, std::int64_t pages) {
  return {plan.options.max_tokens,
          plan.options.max_outputs,
          pages,
          pages + shared_page_entries,
          plan.page_shape,
          plan.options.short_context,
          plan.options.source_context,
          plan.inputs.features.columns};
}

std::int64_t Capacity::table_entries() const {
  const std::int64_t segments = std::min(tokens, outputs);
  return page_table * shape.groups() + tokens + segments * shape.journal_groups +
         (3 * segments + pages_for(tokens)) * shape.state_groups;
}

std::int64_t Capacity::pages_ahead() const {
  const std::int64_t beside_window = pages - state_pages() - window_pages(shape);
  // Where the window alone would take all the memory, no sequence outgrows it.
  if (shape.window == 0 || beside_window < 0) return page_table;
  return std::min(beside_window / 2, pages_for(tokens));
}

std::int64_t Capacity::longest_sequence() const {
  const std::int64_t whole_pages = std::max<std::int64_t>(pages - state_pages(), 0);
  const std::int64_t spare_pages = whole_pages - window_pages(shape) - pages_ahead();
  if (spare_pages < 0) return whole_pages;
  if (shape.lasting_groups == 0) return page_table;
  return std::min(page_table, whole_pages + spare_pages * shape.window_groups / shape.lasting_groups);
}

}  // namespace pestle::engine
