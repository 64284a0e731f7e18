#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pestle::engine {

/// Passes a reply on as it grows, holding back only what may be the start of a stop string.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  /// The text that is now known to come before any stop string.
  std::string push(std::string_view piece);
  /// What was held back, once the reply has ended for another reason.
  std::string finish();
  bool stopped() const { return !found_.empty(); }
  /// The stop string that ended the reply, if one has.
  const std::string& found() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace pestle::engine
