// The routes that need a model, in every protocol.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/answer_thread.hpp"
#include "server/exchange.hpp"
#include "server/model_set.hpp"

namespace pestle::server {

struct KnownPath {
  std::string_view path;  ///< With no id in it.
  std::string methods;    ///< As an `Allow` header lists them.
};

std::optional<KnownPath> find_model_path(std::string_view path);

/// Answers, now or later, with an error if need be: 404 for an unknown path too. It may
/// take a while to tokenize or to compile a schema, so it is not for the thread that serves the sockets.
/// Throws `NotLoaded`, with nothing sent, if the request must wait for its model.
void route_to_model(ModelSet& models, const std::shared_ptr<Exchange>& exchange, AnswerThread& answer_thread);

}  // namespace pestle::server
