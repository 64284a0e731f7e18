// From a request's updates to the response, whole or as a stream.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json_text.hpp"
#include "server/openai/order.hpp"
#include "server/routes.hpp"

namespace pestle::server {

using JsonFields = std::vector<JsonText::Field>;

/// How one route writes its choices. Its methods run one at a time, mostly between the model's steps.
class ChoiceWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  virtual ~ChoiceWriter() = default;

  virtual Names names() const = 0;
  /// Adds what the route reports once for all choices, to the whole answer or to the first chunk.
  virtual void describe_prompt(JsonFields& /*fields*/) const {}
  /// `reply` is all of one reply's updates, joined.
  virtual JsonText whole(const Update& reply) = 0;
  /// The choice of each chunk that `update` makes, which may be none.
  virtual std::vector<JsonText> pieces(const Update& update) = 0;
};

/// The order and the tokenizer outlive the writer.
using MakeWriter = std::unique_ptr<ChoiceWriter> (*)(const Order&, const Tokenizer&);
std::unique_ptr<ChoiceWriter> make_chat_writer(const Order& order, const Tokenizer& tokenizer);
std::unique_ptr<ChoiceWriter> make_completion_writer(const Order& order, const Tokenizer& tokenizer);

/// Submits the order, and answers as its replies come. It keeps the lease until they have ended. If it
/// throws, nothing has been sent.
void answer(Order order, MakeWriter make_writer, const Lease& served,
            const std::shared_ptr<Exchange>& exchange, AnswerThread& answer_thread);

/// `prefix`, and then 24 random letters and digits.
std::string unique_id(std::string_view prefix);

std::vector<TokenId> ids_of(const std::vector<ScoredToken>& tokens);

}  // namespace pestle::server
