#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace pestle::text {

/// Reads one call from the end of its opening, and gives its arguments as JSON text, as far as they are
/// known.
class CallReader {
 public:
  enum class Status : std::uint8_t { reading, complete, broken };
  struct Step {
    Status status = Status::reading;
    std::size_t used = 0;  ///< If none is and it is still reading, it needs more text to go on.
  };

  virtual ~CallReader() = default;

  /// Takes a start of `text`, which is not empty. `is_last` says that no more will come.
  virtual Step read(std::string_view text, bool is_last) = 0;
  /// Adds what was held back. Returns any text of the call that cannot be an argument.
  virtual std::string finish() { return {}; }

  /// What is new since the last time.
  std::string take_arguments() { return arguments_.substr(std::exchange(taken_, arguments_.size())); }

 protected:
  std::string arguments_;

 private:
  std::size_t taken_ = 0;
};

}  // namespace pestle::text
