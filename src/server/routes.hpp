// The routes that need a model: OpenAI's, and the tokenizer's.
#pragma once

#include <memory>
#include <span>

#include "server/answer_thread.hpp"
#include "server/exchange.hpp"
#include "server/served_model.hpp"

namespace pestle::server {

/// Answers, now or later, with an error in OpenAI's shape if need be: 404 for an unknown path too. It may
/// take a while to tokenize or to compile a schema, so it is not for the thread that serves the sockets.
void route_to_model(std::span<const ServedModel> models, const std::shared_ptr<Exchange>& exchange,
                    AnswerThread& answer_thread);

}  // namespace pestle::server
