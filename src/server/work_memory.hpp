#pragma once

#include <cstdint>

#include "server/buffered_exchange.hpp"
#include "server/http.hpp"
#include "server/memory_budget.hpp"

namespace pestle::server {

Response memory_is_full();

/// Counts what parsing, rendering, tokenizing and compiling one request hold against `--request-memory`.
class WorkMemory {
 public:
  explicit WorkMemory(BufferedExchange& exchange);

  /// If there is no room, it refuses the request and returns false.
  bool grow_to(std::uint64_t bytes);

 private:
  BufferedExchange& exchange_;
  MemoryBudget::Share share_;
  /// What any body of this size may need. It is never refused, as the route threads' lanes bound it.
  std::uint64_t usual_bytes_;
};

}  // namespace pestle::server
