#pragma once

#include <atomic>

namespace pestle {

/// Records that a signal handler may read on any thread. A slot is reused and never freed, so no lock is
/// needed.
template <class Record>
class SlotList {
 public:
  struct Slot : Record {
    std::atomic<bool> is_taken = true;
    Slot* next = nullptr;
  };

  /// Its taker gives it back by clearing `is_taken`.
  Slot& take() {
    for (Slot* slot = first(); slot != nullptr; slot = slot->next) {
      if (!slot->is_taken.exchange(true)) return *slot;
    }
    auto* const slot = new Slot();
    slot->next = first();
    while (!first_.compare_exchange_weak(slot->next, slot)) {
    }
    return *slot;
  }

  Slot* first() const { return first_; }

 private:
  std::atomic<Slot*> first_ = nullptr;
};

}  // namespace pestle
