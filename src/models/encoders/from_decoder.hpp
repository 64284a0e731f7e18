// Decoders that read whole texts: to embed them, to classify them, or to judge a document.
#pragma once

#include <optional>

#include "formats/checkpoint.hpp"
#include "models/encoders/body.hpp"

namespace pestle::models {

/// The tokens by which a language model says that a document answers a query, or does not.
struct Verdicts {
  TokenId yes = 0;
  std::optional<TokenId> no;
};

struct DecoderUse {
  TaskHead head;
  /// If set, the result is the logit of yes less that of no.
  std::optional<Verdicts> verdicts;
  bool has_chosen_context = false;  ///< If so, it may be longer than the config's.
};

EncoderBody body_of_decoder(const Config& config, TensorMap tensors, const DecoderUse& use,
                            const Observer& observer);

}  // namespace pestle::models
