#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "cli/commands.hpp"
#include "cli/json_reader.hpp"
#include "cli/line_reader.hpp"

namespace pestle::cli {

/// The texts of an encoder's command, a few at a time: its arguments, or the lines of a file or a pipe.
class TextSource {
 public:
  struct Batch {
    std::vector<std::string> texts;
    std::vector<std::int64_t> numbers;  ///< Of their lines or arguments, from 1.
  };

  explicit TextSource(const TextsCommand& command);

  /// A batch is enough for several steps of a model with this context, or what a pipe has ready. A bad line,
  /// or a text that `encode` refuses with an `InputError`, throws only after all before it have been encoded.
  void for_each_batch(int context, FunctionRef<void(const Batch&)> encode);

  bool is_stream() const { return lines_.has_value(); }
  std::optional<double> fraction() const { return lines_ ? lines_->fraction() : std::nullopt; }
  /// Such as "notes.txt: line 3".
  std::string place(std::int64_t number) const;

 private:
  /// Empty at the end.
  Batch next(int context);
  void read_lines(int context, Batch& batch);

  int batch_tokens_;
  Batch arguments_;
  std::optional<LineReader> lines_;
  std::optional<JsonReader> json_;
  std::exception_ptr failure_;
};

}  // namespace pestle::cli
