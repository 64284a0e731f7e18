#include "engine/memory/page_pool.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace pestle::engine {
namespace {

/// More than this many checkpoints are kept only in memory that was set aside for the cache.
constexpr std::int64_t most_checkpoints = 64;
/// One of the last so many is where a chat's last message starts.
constexpr std::int64_t edit_checkpoints = 3;

template <class T>
T pop(std::vector<T>& stack) {
  const T top = stack.back();
  stack.pop_back();
  return top;
}

}  // namespace

PagePool::PagePool(const Capacity& capacity)
    : shape_(capacity.shape),
      starts_{0, shape_.lasting_groups, shape_.groups(), shape_.groups() + shape_.state_groups},
      max_frames_(capacity.pages * shape_.groups()),
      max_pages_(shape_.lasting_groups == 0
                     ? capacity.page_table
                     : std::min(capacity.page_table, max_frames_ / shape_.lasting_groups)) {
  pages_.reserve(max_pages_);
  frames_.reserve(max_pages_ * starts_.back());
  blank_pages_.reserve(max_pages_);
  blank_frames_.reserve(max_frames_);
}

bool PagePool::can_take(std::int64_t pages, std::int64_t more_frames) const {
  return held_pages_ + pages <= max_pages_ &&
         held_frames_ + pages * shape_.lasting_groups + more_frames <= max_frames_;
}

void PagePool::keep_idle(std::int64_t pages, std::int64_t partial_pages, std::int64_t checkpoints) {
  keep_idle_ = pages * shape_.groups();
  keep_partial_ = partial_pages;
  const std::int64_t fitting = keep_idle_ / std::max<std::int64_t>(shape_.state_groups, 1);
  keep_checkpoints_ =
      std::max(checkpoints, keep_idle_ < max_frames_ ? std::min(fitting, most_checkpoints) : fitting);
}

void PagePool::forget_idle() {
  while (!idle_parts_.empty()) evict(idle_parts_.front().id);
}

std::span<const FrameId> PagePool::newly_spare_frames(std::int64_t kept) {
  const std::int64_t count = std::max<std::int64_t>(std::ssize(blank_frames_) - kept - spare_frames_, 0);
  const std::span<FrameId> spare = std::span(blank_frames_).subspan(spare_frames_, count);
  spare_frames_ += count;
  std::ranges::sort(spare);
  return spare;
}

std::span<FrameId> PagePool::frames_of(PartId id) {
  const std::span<const FrameId> own = frames(id / page_parts, static_cast<Part>(id % page_parts));
  return std::span(frames_).subspan(own.data() - frames_.data(), own.size());
}

void PagePool::list_frames(std::span<const PageId> pages, std::vector<FrameId>& table) const {
  for (std::int64_t group = 0; group < shape_.groups(); ++group) {
    for (const PageId page : pages) table.push_back(frames(page)[group]);
  }
}

/// A checkpoint may be as large as a whole chat's pages. By age alone, chats that take turns would push out
/// all of each other's memory for the sake of checkpoints that are seldom used.
PagePool::PartId PagePool::next_to_evict() const {
  const std::int64_t others = std::ssize(other_checkpoints_);
  const bool are_too_many = others > edit_checkpoints && others * shape_.state_groups > max_frames_ / 4;
  return are_too_many ? id_of(id_of(other_checkpoints_.front()), Part::checkpoint) : idle_parts_.front().id;
}

void PagePool::fill(std::span<FrameId> frames) {
  // Checkpoints have a limit of their own, and are of no use without the windows before them.
  const std::int64_t checkpoint_frames =
      shape_.state_groups + pages_for(shape_.window) * shape_.window_groups;
  while (blank_frames_.size() < frames.size()) {
    if (first_untouched_frame_ < max_frames_ &&
        idle_frames_ <= keep_idle_ + idle_checkpoints() * checkpoint_frames) {
      blank_frames_.push_back(first_untouched_frame_++);
    } else {
      evict(next_to_evict());
    }
  }
  for (FrameId& frame : frames) frame = pop(blank_frames_);
  spare_frames_ = std::min(spare_frames_, std::ssize(blank_frames_));
}

void PagePool::take_frames(std::int64_t count, std::vector<FrameId>& frames) {
  frames.resize(frames.size() + count);
  fill(std::span(frames).last(count));
  held_frames_ += count;
}

void PagePool::free_frames(std::vector<FrameId>& frames) {
  held_frames_ -= std::ssize(frames);
  std::ranges::copy(frames, std::back_inserter(blank_frames_));
  frames.clear();
}

void PagePool::evict(PartId id) {
  leave_idle(id);
  usage(id).present = false;
  std::ranges::copy(frames_of(id), std::back_inserter(blank_frames_));
  const PageId page = id / page_parts;
  if (id == id_of(page, Part::checkpoint)) pages_[page].is_favoured = false;
  if (id != id_of(page, Part::lasting)) return;
  for (const Part part : {Part::window, Part::checkpoint}) forget(page, part);
  for (End& end : pages_[page].ends) unpublish(end);
  pages_[page].filled = 0;
  blank_pages_.push_back(page);
}

void PagePool::forget(PageId page, Part part) {
  if (is_idle(id_of(page, part))) evict(id_of(page, part));
}

void PagePool::renew(PageId page, Part part) {
  if (!is_idle(id_of(page, part))) return;
  leave_idle(id_of(page, part));
  enter_idle(id_of(page, part));
}

void PagePool::favour(PageId page, bool is_favoured) {
  Page& entry = pages_[page];
  const PartId id = id_of(page, Part::checkpoint);
  auto* const list = short_list_of(id);
  if (std::exchange(entry.is_favoured, is_favoured) == is_favoured || !is_idle(id)) return;
  list->erase(list->iterator_to(entry));
  short_list_of(id)->push_back(entry);
}

PageId PagePool::take() {
  while (blank_pages_.empty() && std::ssize(pages_) == max_pages_) evict(idle_parts_.front().id);
  if (blank_pages_.empty()) {
    blank_pages_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
    frames_.resize(frames_.size() + starts_.back());
  }
  const PageId page = pop(blank_pages_);
  ++pages_[page].serial;
  hold(page);
  return page;
}

/// Where the part is listed while it is idle, if only so many of its kind are kept.
boost::intrusive::list<PagePool::Page>* PagePool::short_list_of(PartId id) {
  const auto part = static_cast<Part>(id % page_parts);
  const Page& page = pages_[id / page_parts];
  if (part == Part::checkpoint && page.filled == device::page_tokens)
    return page.is_favoured ? &favoured_checkpoints_ : &other_checkpoints_;
  return part == Part::lasting && page.is_partial() ? &idle_partial_pages_ : nullptr;
}

void PagePool::enter_idle(PartId id) {
  usage(id).id = id;
  idle_parts_.push_back(usage(id));
  idle_frames_ += std::ssize(frames_of(id));
  if (auto* list = short_list_of(id)) list->push_back(pages_[id / page_parts]);
}

void PagePool::leave_idle(PartId id) {
  idle_parts_.erase(idle_parts_.iterator_to(usage(id)));
  idle_frames_ -= std::ssize(frames_of(id));
  if (auto* list = short_list_of(id)) list->erase(list->iterator_to(pages_[id / page_parts]));
}

void PagePool::hold(PageId page, Part part) {
  const PartId id = id_of(page, part);
  if (usage(id).holders++ > 0) return;
  if (part == Part::lasting) ++held_pages_;
  held_frames_ += std::ssize(frames_of(id));
  if (std::exchange(usage(id).present, true)) return leave_idle(id);
  fill(frames_of(id));
}

void PagePool::release(PageId page, Part part) {
  const PartId id = id_of(page, part);
  if (--usage(id).holders > 0) return;
  if (part == Part::lasting) --held_pages_;
  held_frames_ -= std::ssize(frames_of(id));
  enter_idle(id);
  const std::int32_t filled = pages_[page].filled;
  if (filled == 0 || (part == Part::lasting && filled < device::page_tokens && is_redundant(page))) evict(id);
  while (std::ssize(idle_partial_pages_) > keep_partial_)
    forget(id_of(idle_partial_pages_.front()), Part::lasting);
  const std::int64_t sparse = (std::ssize(pages_) - std::ssize(blank_pages_)) / shape_.checkpoint_interval;
  while (std::ssize(favoured_checkpoints_) > keep_checkpoints_ / 2)
    favour(id_of(favoured_checkpoints_.front()), false);
  while (idle_checkpoints() > keep_checkpoints_ + sparse)
    forget(id_of(other_checkpoints_.front()), Part::checkpoint);
}

/// Whether other pages have all of its ends.
bool PagePool::is_redundant(PageId page) const {
  const Page& entry = pages_[page];
  return std::ranges::all_of(entry.ends, [&](const End& end) {
    return find(entry.parent, std::span(entry.tokens).first(end.tokens), page).tokens == end.tokens;
  });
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
    } else if (id_of(page) != except && (has(id_of(page), Part::window) || same == device::page_tokens)) {
      return {id_of(page), same, page.parts[0].holders == 0 && page.filled == same};
    }
  }
  return {};
}

void PagePool::move_hold(PageId page, PageId twin, Part part) {
  if (usage(id_of(page, part)).holders == 0) return;
  if (has(twin, part)) {
    hold(twin, part);
    return release(page, part);
  }
  std::ranges::swap_ranges(frames_of(id_of(page, part)), frames_of(id_of(twin, part)));
  std::swap(usage(id_of(page, part)), usage(id_of(twin, part)));
}

PageId PagePool::publish(PageId page, Parent parent, std::span<const TokenId> tokens) {
  Page& entry = pages_[page];
  if (std::ssize(tokens) <= entry.filled) return page;
  if (tokens.size() == device::page_tokens) {
    if (const Match twin = find(parent, tokens, page); twin.tokens == device::page_tokens) {
      hold(twin.page);
      for (const Part part : {Part::window, Part::checkpoint}) move_hold(page, twin.page, part);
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
