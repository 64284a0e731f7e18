// What rank 0 tells all the others to do, as lists of numbers.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "comm/mpi.hpp"

namespace pestle::comm {

class Orders {
 public:
  explicit Orders(Mpi& mpi) : mpi_(mpi) {}

  /// On rank 0. It never waits, since a rank may be waiting for this one to take an earlier step's values.
  void post(std::span<const std::int32_t> order);
  /// On rank 0: waits until all have been taken.
  void flush();
  /// On the others: waits for the next, which is valid until the one after.
  std::span<const std::int32_t> take();

 private:
  struct Letter {
    std::int64_t length = 0;
    std::vector<std::int32_t> numbers;
    Requests requests;
  };

  Mpi& mpi_;
  std::list<Letter> letters_{1};  // Oldest first.
};

}  // namespace pestle::comm
