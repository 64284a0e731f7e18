// The routes that need a model: OpenAI's, and the tokenizer's.
#pragma once

#include <memory>

#include "server/answer_thread.hpp"
#include "server/exchange.hpp"
#include "server/model_set.hpp"

namespace pestle::server {

/// Answers, now or later, with an error in OpenAI's shape if need be: 404 for an unknown path too. It may
/// take a while to tokenize or to compile a schema, so it is not for the thread that serves the sockets.
/// Throws `NotLoaded`, with nothing sent, if the request must wait for its model.
void route_to_model(ModelSet& models, const std::shared_ptr<Exchange>& exchange, AnswerThread& answer_thread);

}  // namespace pestle::server
