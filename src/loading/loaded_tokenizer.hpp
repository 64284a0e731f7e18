#pragma once

#include <future>
#include <memory>

#include "base/memory_caps.hpp"
#include "loading/model_files.hpp"
#include "pestle/tokenizer.hpp"
#include "text/chat_template.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace pestle {

struct LoadedTower;

/// Copies are cheap.
struct LoadedTokenizer {
  LoadedTokenizer(const TokenizerFolders& folders, const TokenizerOptions& options, bool lowercase = false)
      : pipeline(text::Tokenizer::load(folders.vocabulary, lowercase)),
        chat_template(text::ChatTemplate::load(folders.chat_template, options.chat_template)),
        observer(options.observer) {}

  text::Tokenizer pipeline;
  text::ChatTemplate chat_template;
  Observer observer;
  /// That of its model, which knows a picture's tokens.
  std::weak_ptr<LoadedTower> tower;
  bool is_text_only = false;  ///< Its model was loaded, and has none.
};

/// On another thread, since it takes about as long as everything else about a model together.
inline std::future<LoadedTokenizer> start_loading_tokenizer(const TokenizerFolders& folders,
                                                            const LoadOptions& options,
                                                            bool lowercase = false) {
  // The observer is copied on this thread, since reporting progress may change it.
  auto loading = std::async(std::launch::async | std::launch::deferred,
                            [=, own = TokenizerOptions{options.chat_template, options.observer}] {
                              return LoadedTokenizer(folders, own, lowercase);
                            });
  // What is left under a cap can be measured only once the tokenizer has its share.
  if (address_space_cap()) loading.wait();
  return loading;
}

}  // namespace pestle
