// A place where whole pages outlive the pool.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/sequence.hpp"

namespace pestle::engine {

/// A part of one of a sequence's pages.
struct PagePart {
  std::int64_t index = 0;
  Part part = Part::lasting;
};

/// None of these throws for a fault of the store's, which costs only what it kept. No step may be under way.
class PageStore {
 public:
  struct Outcome {
    /// The first page that was lost or damaged. Without one, all the parts are in their frames.
    std::optional<std::int64_t> bad_page;
  };

  virtual ~PageStore() = default;

  /// The sequence need not have the page, only its tokens.
  virtual bool has(Sequence& sequence, PagePart which) = 0;
  /// Of a page that is published. Keeps the part if the pool has it, and counts it as used.
  virtual void save(Sequence& sequence, PagePart which, bool is_new) = 0;

  /// Starts to fill the frames of these parts, in order. The sequence holds them until `stop_restoring`.
  virtual void start_restoring(Sequence& sequence, std::span<const PagePart> parts) = 0;
  /// Fills those that can be filled at once. Returns nothing if there are more to come.
  virtual std::optional<Outcome> restore_some() = 0;
  /// Until `restore_some` has something to do, or for a few milliseconds.
  virtual void wait() = 0;
  virtual void stop_restoring() = 0;
};

}  // namespace pestle::engine
