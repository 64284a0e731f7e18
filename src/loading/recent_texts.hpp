// The last few long queries and prefixes. A large request reaches an encoder as many calls with the same one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "text/tokenizer/shared_text.hpp"

namespace pestle {

/// For one tokenizer, and any number of threads.
class RecentTexts {
 public:
  std::shared_ptr<const text::SharedText> tokenized(const text::Tokenizer& tokenizer, std::string text) {
    if (text.size() <= text::SharedText::short_bytes)
      return std::make_shared<const text::SharedText>(tokenizer, std::move(text));
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(texts_, text, &text::SharedText::text);
    if (found != texts_.end()) {
      texts_.splice(texts_.begin(), texts_, found);
    } else {
      texts_.push_front(std::make_shared<const text::SharedText>(tokenizer, std::move(text)));
      if (texts_.size() > max_texts) texts_.pop_back();
    }
    return texts_.front();
  }

 private:
  /// A server takes turns between its oldest request and its smallest, and each has a query and a prefix.
  static constexpr std::size_t max_texts = 4;

  std::mutex mutex_;
  std::list<std::shared_ptr<const text::SharedText>> texts_;  ///< The latest first.
};

}  // namespace pestle
