// What the public classes hold: a loaded thing of the layers below, and its tokenizer as a public one.
#pragma once

#include <memory>
#include <utility>

#include "loading/loaded_encoder.hpp"
#include "loading/loaded_model.hpp"

namespace pestle {

struct [[gnu::visibility("hidden")]] Tokenizer::State : LoadedTokenizer {
  static Tokenizer wrap(LoadedTokenizer loaded) {
    return Tokenizer(std::make_shared<const State>(State{std::move(loaded)}));
  }
};

struct [[gnu::visibility("hidden")]] Model::State {
  static Model wrap(std::unique_ptr<LoadedModel> model) {
    return Model(std::make_unique<State>(State{Tokenizer::State::wrap(model->tokenizer), std::move(model)}));
  }

  Tokenizer tokenizer;
  std::unique_ptr<LoadedModel> loaded;
};

struct [[gnu::visibility("hidden")]] Encoder::State {
  static Encoder wrap(std::unique_ptr<LoadedEncoder> encoder) {
    return Encoder(
        std::make_unique<State>(State{Tokenizer::State::wrap(encoder->tokenizer), std::move(encoder)}));
  }
  static LoadedEncoder& unwrap(Encoder& encoder) { return *encoder.state_->loaded; }

  Tokenizer tokenizer;
  std::unique_ptr<LoadedEncoder> loaded;
};

}  // namespace pestle
