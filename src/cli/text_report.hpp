#pragma once

#include <cstdint>
#include <string>

#include "base/stopwatch.hpp"
#include "cli/text_source.hpp"
#include "pestle/encoder.hpp"

namespace pestle::cli {

/// Counts an encoder's work, and tells of it on stderr.
class TextReport {
 public:
  /// If the results go to the terminal, they take the place of a bar.
  TextReport(const TextSource& source, int context, bool prints_to_terminal);

  std::int64_t tokens() const { return tokens_; }
  std::int64_t truncated() const { return truncated_; }

  void add(const TextSource::Batch& batch, const Encodings& encodings);
  void finish() const;

 private:
  std::string describe_texts() const;
  void show_bar();

  const TextSource& source_;
  int context_;
  bool shows_bar_;
  Stopwatch clock_;
  double next_bar_ = 0;
  std::int64_t texts_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t truncated_ = 0;
};

}  // namespace pestle::cli
