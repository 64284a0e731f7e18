#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/json_text.hpp"
#include "server/answer_thread.hpp"
#include "server/exchange.hpp"
#include "server/model_set.hpp"
#include "server/protocols/field.hpp"

namespace pestle::server {

using JsonFields = std::vector<JsonText::Field>;

/// What a route is given. It answers now or later, or else throws with nothing sent.
struct Call {
  ModelSet& models;
  const std::shared_ptr<Exchange>& exchange;
  AnswerThread& answer_thread;

  Field body() const { return Field::parse(exchange->body()); }

  /// The one that `body` names, or else the first of the wanted kind.
  Lease model_for(const Field& body, std::optional<ModelKind> kind = {}) const {
    return models.lease(*exchange, body["model"].string_or(""), kind);
  }

  void respond(const JsonFields& fields) const { exchange->respond(json_response(fields)); }

  static Response json_response(const JsonFields& fields) {
    return {200, "application/json", JsonText::object(fields).text()};
  }
};

}  // namespace pestle::server
