// The latest responses, for `previous_response_id`. They are kept in memory only.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/conversation/conversation.hpp"

namespace pestle::server::responses {

struct StoredResponse {
  std::string id;
  std::vector<text::Turn> input;  ///< All that led to it, but for `instructions`.
  std::string json;
};

/// Any thread may use it. Past its size, the least recently used go first.
class Store {
 public:
  static constexpr std::size_t most_bytes = std::size_t{64} << 20;

  /// The server's.
  static Store& shared();

  void add(StoredResponse response);
  /// Null if there is none.
  std::shared_ptr<const StoredResponse> find(std::string_view id);
  bool remove(std::string_view id);

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    std::size_t bytes = 0;
  };
  using Entries = std::list<Entry>;

  void erase(Entries::iterator entry);

  std::mutex mutex_;
  Entries entries_;  ///< The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> by_id_;
  std::size_t bytes_ = 0;
};

}  // namespace pestle::server::responses
