#include "engine/memory/page_pool.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pestle::engine {
namespace {

template <class T>
T pop(std::vector<T>& stack) {
  const T top = stack.back();
  stack.pop_back();
  return top;
}

}  // namespace

PagePool::PagePool(const Capacity& capacity)
    : shape_(capacity.shape),
      max_frames_(capacity.pages * shape_.groups()),
      max_pages_(shape_.lasting_groups == 0
                     ? capacity.page_table
                     : std::min(capacity.page_table, max_frames_ / shape_.lasting_groups)) {
  pages_.reserve(max_pages_);
  frames_.reserve(max_pages_ * shape_.groups());
  blank_pages_.reserve(max_pages_);
  blank_frames_.reserve(max_frames_);
}

bool PagePool::can_take(std::int64_t pages, std::int64_t window_parts) const {
  return held_pages_ + pages <= max_pages_ &&
         held_frames_ + pages * shape_.lasting_groups + window_parts * shape_.window_groups <= max_frames_;
}

void PagePool::forget_idle() {
  while (oldest_idle_ != no_part) evict(oldest_idle_);
}

std::span<const FrameId> PagePool::newly_spare_frames(std::int64_t kept) {
  const std::int64_t count = std::max<std::int64_t>(std::ssize(blank_frames_) - kept - spare_frames_, 0);
  const std::span<FrameId> spare = std::span(blank_frames_).subspan(spare_frames_, count);
  spare_frames_ += count;
  std::ranges::sort(spare);
  return spare;
}

std::span<FrameId> PagePool::frames_of(PartId id) {
  const auto all = std::span(frames_).subspan(id / 2 * shape_.groups(), shape_.groups());
  return id % 2 == 0 ? all.first(shape_.lasting_groups) : all.last(shape_.window_groups);
}

void PagePool::list_frames(std::span<const PageId> pages, std::vector<FrameId>& table) const {
  for (std::int64_t group = 0; group < shape_.groups(); ++group) {
    for (const PageId page : pages) table.push_back(frames(page)[group]);
  }
}

void PagePool::gather_blank_frames(std::int64_t count) {
  while (std::ssize(blank_frames_) < count) {
    if (first_untouched_frame_ < max_frames_ && idle_frames_ <= keep_idle_ * shape_.groups()) {
      blank_frames_.push_back(first_untouched_frame_++);
    } else {
      evict(oldest_idle_);
    }
  }
}

/// A page's window part falls idle no later than the page, so it is gone by the time that the page goes.
void PagePool::evict(PartId id) {
  leave_idle(id);
  part(id).present = false;
  std::ranges::copy(frames_of(id), std::back_inserter(blank_frames_));
  if (id % 2 != 0) return;
  Page& entry = pages_[id / 2];
  for (End& end : entry.ends) unpublish(end);
  entry.filled = 0;
  blank_pages_.push_back(id / 2);
}

/// For an idle page that is not full, and so has no page under it.
void PagePool::discard(PageId page) {
  if (has_window(page)) evict(window_part(page));
  evict(lasting_part(page));
}

PageId PagePool::take() {
  gather_blank_frames(shape_.lasting_groups);
  while (blank_pages_.empty() && std::ssize(pages_) == max_pages_) evict(oldest_idle_);
  if (blank_pages_.empty()) {
    blank_pages_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
    frames_.resize(frames_.size() + shape_.groups());
  }
  const PageId page = pop(blank_pages_);
  hold(page);
  return page;
}

void PagePool::hold_part(PartId id) {
  if (part(id).holders++ > 0) return;
  const std::span<FrameId> own = frames_of(id);
  held_frames_ += std::ssize(own);
  if (std::exchange(part(id).present, true)) return leave_idle(id);
  gather_blank_frames(std::ssize(own));
  for (FrameId& frame : own) frame = pop(blank_frames_);
  spare_frames_ = std::min(spare_frames_, std::ssize(blank_frames_));
}

/// Returns whether that left it idle.
bool PagePool::release_part(PartId id) {
  Part& entry = part(id);
  if (--entry.holders > 0) return false;
  entry.older = newest_idle_;
  entry.newer = no_part;
  (newest_idle_ == no_part ? oldest_idle_ : part(newest_idle_).newer) = id;
  newest_idle_ = id;
  held_frames_ -= std::ssize(frames_of(id));
  idle_frames_ += std::ssize(frames_of(id));
  if (id % 2 == 0 && pages_[id / 2].is_partial()) idle_partial_pages_.push_back(pages_[id / 2]);
  return true;
}

void PagePool::leave_idle(PartId id) {
  const Part& entry = part(id);
  (entry.older == no_part ? oldest_idle_ : part(entry.older).newer) = entry.newer;
  (entry.newer == no_part ? newest_idle_ : part(entry.newer).older) = entry.older;
  idle_frames_ -= std::ssize(frames_of(id));
  if (id % 2 == 0 && pages_[id / 2].is_partial())
    idle_partial_pages_.erase(idle_partial_pages_.iterator_to(pages_[id / 2]));
}

void PagePool::hold(PageId page) {
  if (pages_[page].lasting.holders == 0) ++held_pages_;
  hold_part(lasting_part(page));
}

void PagePool::release(PageId page) {
  if (!release_part(lasting_part(page))) return;
  --held_pages_;
  if (pages_[page].filled < device::page_tokens && is_redundant(page)) discard(page);
  while (std::ssize(idle_partial_pages_) > keep_partial_) discard(id_of(idle_partial_pages_.front()));
}

/// Whether other pages have all of its ends.
bool PagePool::is_redundant(PageId page) const {
  const Page& entry = pages_[page];
  return std::ranges::all_of(entry.ends, [&](const End& end) {
    return find(entry.parent, std::span(entry.tokens).first(end.tokens), page).tokens == end.tokens;
  });
}

void PagePool::hold_window(PageId page) { hold_part(window_part(page)); }

void PagePool::release_window(PageId page) {
  if (release_part(window_part(page)) && pages_[page].filled == 0) evict(window_part(page));
}

bool PagePool::Key::operator<(const Key& other) const {
  return parent != other.parent ? parent < other.parent
                                : std::ranges::lexicographical_compare(tokens, other.tokens);
}

PagePool::Match PagePool::find(Parent parent, std::span<const TokenId> tokens, PageId except) const {
  // The starts of `tokens` sort before them, the longest last.
  for (auto after = published_.upper_bound({parent, tokens}); after != published_.begin();) {
    const End& end = *--after;
    const Page& page = *end.page;
    if (page.parent != parent) break;
    const std::int64_t same = std::ranges::mismatch(tokens, KeyOf()(end).tokens).in1 - tokens.begin();
    if (same < end.tokens) {
      after = published_.upper_bound({parent, tokens.first(same)});
    } else if (id_of(page) != except && (page.window.present || same == device::page_tokens)) {
      return {id_of(page), same, page.lasting.holders == 0 && page.filled == same};
    }
  }
  return {};
}

PageId PagePool::publish(PageId page, Parent parent, std::span<const TokenId> tokens) {
  Page& entry = pages_[page];
  if (std::ssize(tokens) <= entry.filled) return page;
  if (tokens.size() == device::page_tokens) {
    if (const Match twin = find(parent, tokens, page); twin.tokens == device::page_tokens) {
      hold(twin.page);
      if (has_window(twin.page)) {
        hold_window(twin.page);
        release_window(page);
      } else {
        std::ranges::swap_ranges(frames_of(window_part(page)), frames_of(window_part(twin.page)));
        std::swap(pages_[page].window, pages_[twin.page].window);
      }
      release(page);
      return twin.page;
    }
  }
  End& end = entry.filled == 0
                 ? entry.ends.front()
                 : *std::ranges::min_element(entry.ends.begin() + 1, entry.ends.end(), {}, &End::tokens);
  unpublish(end);
  entry.parent = parent;
  std::ranges::copy(tokens, entry.tokens.begin());
  end.page = &entry;
  end.tokens = entry.filled = static_cast<std::int32_t>(tokens.size());
  published_.insert(end);
  return page;
}

void PagePool::unpublish(End& end) {
  if (std::exchange(end.tokens, 0) != 0) published_.erase(published_.iterator_to(end));
}

}  // namespace pestle::engine
