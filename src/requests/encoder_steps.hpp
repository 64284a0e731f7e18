// Packs whole texts into steps, with no padding.
#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle {

struct LoadedEncoder;

/// A text that fits the context, and where the first columns of its result go.
struct EncoderRow {
  text::EncoderInput input;
  std::int64_t unpooled =
      0;  ///< How many of its first tokens pooling leaves out, or the one that a head reads.
  std::span<float> values;  ///< From a token classifier, a row for each token.
};

/// Other callers get the model between the steps. Before each, any thread may call `check`, which throws to
/// stop the work.
void run_rows(LoadedEncoder& encoder, std::span<const EncoderRow* const> rows, FunctionRef<void()> check);

}  // namespace pestle
