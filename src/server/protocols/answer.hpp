// From a request's updates to the response, whole or as a stream.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocols/call.hpp"
#include "server/protocols/order.hpp"

namespace pestle::server {

struct Usage {
  std::int64_t prompt = 0;
  std::int64_t cached = 0;  ///< Of the prompt's.
  std::int64_t completion = 0;
  std::int64_t reasoning = 0;  ///< Of the completion's.
  double prompt_seconds = 0;   ///< Until the first token.
  double seconds = 0;
};

/// All of it outlives the writer.
struct Outlet {
  const Order& order;
  const ServedModel& served;
  Exchange& exchange;
};

/// How one route writes its answer. Its methods run one at a time, mostly between the model's steps.
class AnswerWriter {
 public:
  explicit AnswerWriter(const Outlet& outlet)
      : order_(outlet.order), served_(outlet.served), exchange_(outlet.exchange) {}
  virtual ~AnswerWriter() = default;

  /// The first events of a stream, which need not wait for the model.
  virtual void begin() {}
  /// `usage` has counted the update.
  virtual void add(Update update, const Usage& usage) = 0;
  /// Every reply has ended. It gives the whole answer, or a stream's last events.
  virtual void end(const Usage& usage) = 0;
  virtual void fail(const Refusal& refusal) { exchange_.respond(error_response(refusal)); }

 protected:
  void respond(const JsonFields& fields) { exchange_.respond(Call::json_response(fields)); }
  void send(const JsonFields& fields, std::string_view name = {}) {
    exchange_.send_event(JsonText::object(fields).text(), name);
  }

  const Order& order_;
  const ServedModel& served_;
  Exchange& exchange_;
};

using MakeWriter = std::function<std::unique_ptr<AnswerWriter>(const Outlet&)>;

/// Submits the order, and answers as its replies come. It keeps the lease until they have ended. If it
/// throws, nothing has been sent.
void answer(Order order, const MakeWriter& make_writer, const Lease& served, const Call& call);

inline constexpr std::size_t id_symbols = 24;
/// `prefix`, and then so many letters and digits that nobody can guess.
std::string unique_id(std::string_view prefix);

std::vector<TokenId> ids_of(const std::vector<ScoredToken>& tokens);

}  // namespace pestle::server
