// Runs an encoder-decoder's encoder, which fills its sources' pages.
#pragma once

#include <span>

#include "engine/executor.hpp"
#include "engine/sequence.hpp"

namespace pestle::engine {

class SourceEncoder {
 public:
  /// It writes to the pages of `decoder`.
  SourceEncoder(const Executor& decoder, const compiler::Plan& plan, const Observer& observer)
      : executor_(decoder, plan, observer), batch_(executor_.capacity()) {
    batch_.features.reserve(plan.options.max_tokens * plan.inputs.features.columns);
  }

  void encode(std::span<Sequence* const> sequences, const PagePool& pool) {
    batch_.clear();
    for (const Sequence* sequence : sequences) {
      const Source& source = *sequence->source;
      batch_.append(source.tokens, 0, source.length());
      batch_.features.insert(batch_.features.end(), source.features.begin(), source.features.end());
      pool.list_frames(sequence->source_pages, batch_.page_table);
    }
    executor_.compute(batch_, 0);
  }

 private:
  Executor executor_;
  Batch batch_;
};

}  // namespace pestle::engine
