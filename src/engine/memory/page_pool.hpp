// Which pages of keys and values are held, and which tokens they are known to hold.
//
// A page's keys and values depend only on its tokens and on those before them, so pages form a tree: each is
// found under the page before it. A sequence holds a whole path from the root and lets go from the far end,
// so the page that has been idle longest is always a leaf.
//
// A page is found only by all of its tokens up to an *end*: its own, or one that its writer published, such
// as a prompt's. Nothing depends on a page that matches less far, so nobody can learn its tokens one at a
// time.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/batch.hpp"

namespace pestle::engine {

using PageId = std::int32_t;

/// Also the parent of a sequence's first page.
inline constexpr PageId no_page = -1;

/// A page's parts are held and evicted on their own. It lasts as long as its first.
enum class Part : std::uint8_t {
  lasting,     ///< The keys and values of the layers that see the whole sequence.
  window,      ///< Those of the layers with a sliding window.
  checkpoint,  ///< The state of the recurrent layers after the page's last token.
};

/// Where in the trees a page is.
struct Parent {
  PageId page = no_page;
  /// Each salt has a tree of its own.
  std::uint64_t salt = 0;

  auto operator<=>(const Parent&) const = default;
};

/// Allocates nothing once constructed.
class PagePool {
 public:
  /// A page that is not full takes a whole page's memory and saves little work, so only the latest stay idle.
  static constexpr std::int64_t usual_partial_pages = 32;
  /// Enough for one chat's landmarks.
  static constexpr std::int64_t usual_checkpoints = 12;

  explicit PagePool(const Capacity& capacity);

  /// The memory that is held, in whole pages.
  std::int64_t held() const { return ceil_div(held_frames_, shape_.groups()); }
  /// The memory that nobody holds, but that can still be found.
  std::int64_t idle() const { return idle_frames_ / shape_.groups(); }
  bool can_take(std::int64_t pages, std::int64_t more_frames) const;

  /// Memory that was never used is committed only while no more pages than this are idle. Of the idle
  /// pages that are not full, `partial_pages` are kept. At least `checkpoints` are kept too.
  void keep_idle(std::int64_t pages, std::int64_t partial_pages = usual_partial_pages,
                 std::int64_t checkpoints = usual_checkpoints);
  void forget_idle();
  /// The frames that have become blank since the last call, but for the `kept` that will be used first. They
  /// are in ascending order, and valid until the pool changes.
  std::span<const FrameId> newly_spare_frames(std::int64_t kept);

  /// A blank page with one holder, and no part but its first.
  PageId take();
  /// Only a holder of the page may hold its other parts. If it lacks the part, it gets a blank one.
  void hold(PageId page, Part part = Part::lasting);
  void release(PageId page, Part part = Part::lasting);
  bool has(PageId page, Part part) const { return usage(id_of(page, part)).present; }
  /// Changes whenever the page is taken for other tokens.
  std::uint64_t serial(PageId page) const { return pages_[page].serial; }
  /// These two do nothing unless the part is idle.
  void renew(PageId page, Part part);
  void forget(PageId page, Part part);
  /// Says whether its checkpoint, which it must have, is one of the few that outlast the others.
  void favour(PageId page, bool is_favoured);

  /// Adds frames that belong to no page.
  void take_frames(std::int64_t count, std::vector<FrameId>& frames);
  void free_frames(std::vector<FrameId>& frames);

  /// Those of its keys and values, one for each group. Those of a missing window part may be anyone's.
  std::span<const FrameId> frames(PageId page) const {
    return std::span(frames_).subspan(page * starts_.back(), shape_.groups());
  }
  std::span<const FrameId> frames(PageId page, Part part) const {
    const auto index = static_cast<std::size_t>(part);
    return std::span(frames_).subspan(page * starts_.back() + starts_[index],
                                      starts_[index + 1] - starts_[index]);
  }
  /// Adds a sequence's part of a step's page table.
  void list_frames(std::span<const PageId> pages, std::vector<FrameId>& table) const;

  struct Match {
    PageId page = no_page;
    std::int64_t tokens = 0;
    /// The page is idle and has no other tokens, so a holder may go on writing to it.
    bool can_continue = false;
  };
  /// The page under `parent`, other than `except`, with the furthest end that `tokens` agree up to. One with
  /// no window part counts only if it is full.
  Match find(Parent parent, std::span<const TokenId> tokens, PageId except = no_page) const;

  /// Lets others find a page by all of `tokens`, which may grow but not change. The caller holds its keys
  /// and values. Returns the page to use from now on: if this one is full and has a twin, the holds move to
  /// that.
  PageId publish(PageId page, Parent parent, std::span<const TokenId> tokens);

 private:
  /// Counts the parts of one page after another.
  using PartId = std::int32_t;
  using Unchecked = boost::intrusive::link_mode<boost::intrusive::normal_link>;
  static constexpr int page_parts = 3;

  struct Usage : boost::intrusive::list_base_hook<Unchecked> {
    bool present = false;
    std::int32_t holders = 0;
    PartId id = 0;  ///< Set while it is idle.
  };

  struct Key {
    Parent parent;
    std::span<const TokenId> tokens;

    bool operator<(const Key& other) const;
  };

  struct Page;

  struct End : boost::intrusive::set_base_hook<Unchecked> {
    const Page* page = nullptr;
    std::int32_t tokens = 0;  ///< It is in `published_` unless this is 0.
  };

  struct Page : boost::intrusive::list_base_hook<Unchecked> {
    bool is_partial() const { return filled > 0 && filled < device::page_tokens; }

    std::array<Usage, page_parts> parts;
    std::int32_t filled = 0;   ///< Its furthest end.
    bool is_favoured = false;  ///< Its checkpoint.
    std::uint64_t serial = 0;
    Parent parent;
    std::array<TokenId, device::page_tokens> tokens;
    /// The first that it was given, which many prompts may start with, and the latest.
    std::array<End, 4> ends;
  };

  struct KeyOf {
    using type = Key;  // NOLINT(readability-identifier-naming)
    Key operator()(const End& end) const {
      return {end.page->parent, std::span(end.page->tokens).first(end.tokens)};
    }
  };

  PageId id_of(const Page& page) const { return static_cast<PageId>(&page - pages_.data()); }
  static PartId id_of(PageId page, Part part) { return page * page_parts + static_cast<PartId>(part); }
  Usage& usage(PartId id) { return pages_[id / page_parts].parts[id % page_parts]; }
  const Usage& usage(PartId id) const { return pages_[id / page_parts].parts[id % page_parts]; }
  bool is_idle(PartId id) const { return usage(id).present && usage(id).holders == 0; }
  std::span<FrameId> frames_of(PartId id);
  boost::intrusive::list<Page>* short_list_of(PartId id);
  void enter_idle(PartId id);
  void leave_idle(PartId id);
  void evict(PartId id);
  PartId next_to_evict() const;
  std::int64_t idle_checkpoints() const {
    return std::ssize(favoured_checkpoints_) + std::ssize(other_checkpoints_);
  }
  void fill(std::span<FrameId> frames);
  void move_hold(PageId page, PageId twin, Part part);
  bool is_redundant(PageId page) const;
  void unpublish(End& end);

  compiler::PageShape shape_;
  std::array<std::int64_t, page_parts + 1> starts_;  ///< Of each part, among a page's frames.
  std::int64_t max_frames_;
  std::int64_t max_pages_;
  std::int64_t keep_idle_ = 0;  ///< In frames.
  std::int64_t keep_partial_ = usual_partial_pages;
  std::int64_t keep_checkpoints_ = usual_checkpoints;
  std::int64_t held_pages_ = 0;
  std::int64_t held_frames_ = 0;
  std::int64_t idle_frames_ = 0;
  std::vector<Page> pages_;      ///< Those that were ever taken. They never move.
  std::vector<FrameId> frames_;  ///< Theirs, page after page.
  std::vector<PageId> blank_pages_;
  std::vector<FrameId> blank_frames_;
  std::int64_t spare_frames_ = 0;  ///< How many of the first of those `newly_spare_frames` has given.
  FrameId first_untouched_frame_ = 0;
  boost::intrusive::multiset<End, boost::intrusive::key_of_value<KeyOf>> published_;
  /// All idle parts, the idle pages that are not full, and those whose checkpoint is idle. The oldest come
  /// first.
  boost::intrusive::list<Usage> idle_parts_;
  boost::intrusive::list<Page> idle_partial_pages_;
  boost::intrusive::list<Page> favoured_checkpoints_;
  boost::intrusive::list<Page> other_checkpoints_;
};

}  // namespace pestle::engine
