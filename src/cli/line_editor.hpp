#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct historyW;

namespace pestle::cli {

/// Reads messages from the terminal, with Emacs keys and a history that lasts for the session.
class LineEditor {
 public:
  LineEditor();

  /// A message, which may hold newlines. It is empty after Ctrl-C, and there is none after Ctrl-D.
  std::optional<std::string> read();

 private:
  std::unique_ptr<historyW, void (*)(historyW*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
};

}  // namespace pestle::cli
