#include "server/connection.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <boost/asio/post.hpp>

#include "base/memory_caps.hpp"
#include "server/log.hpp"
#include "server/work_memory.hpp"

namespace pestle::server {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

/// Left alone, the kernel takes megabytes for a reader, and hides for as long whether it is still reading.
constexpr int max_unsent_bytes = 128 << 10;
constexpr double linger_seconds = 2;
/// How often to look at a client of whom the socket would report nothing.
constexpr double check_seconds = 0.1;
/// The span over which a reader that is far behind must gain on its stream.
constexpr double backlog_seconds = 5;

constexpr std::string_view client_left = "the client left";

}  // namespace

Connection::Connection(asio::io_context& context, asio::ip::tcp::socket socket, Site& site, bool is_surplus,
                       OnClosed on_closed)
    : context_(context),
      socket_(std::move(socket)),
      site_(site),
      limits_(site.limits()),
      is_surplus_(is_surplus),
      on_closed_(std::move(on_closed)),
      deadline_(context, [this] { on_deadline(); }) {}

template <class Step>
auto Connection::handler(Step step) {
  return [self = shared_from_this(), step](const auto&... results) {
    if (self->phase_ == Phase::closed) return;
    try {
      step(results...);
      self->advance();
    } catch (const std::exception& error) {
      log_warning(fmt::format("a connection failed: {}", message_of(error)));
      self->close("the server failed");
    }
  };
}

void Connection::start() {
  error_code error;
  const asio::ip::tcp::endpoint peer = socket_.remote_endpoint(error);
  if (error || socket_.non_blocking(true, error)) return close(client_left);
  client_ = peer.address().to_string();
  const int on = 1;
  ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent_bytes, sizeof(int));
  // A surplus connection takes one of few places, so it may not dawdle.
  deadline_.set(is_surplus_ ? std::min(linger_seconds, limits_.client_timeout) : limits_.client_timeout);
  listen();
}

void Connection::drain() {
  is_draining_ = true;
  error_code error;
  if (phase_ == Phase::idle && socket_.available(error) == 0) close({});
}

void Connection::cancel() {
  constexpr std::string_view message = "the server is shutting down";
  is_draining_ = true;
  if (turn_ && turn_->exchange) turn_->exchange->abort(error_response(503, message, "cancelled"));
  handler([] {})();
  close(message);
}

/// Does all that can be done without waiting.
void Connection::advance() {
  for (bool has_moved = true; has_moved;) {
    switch (phase_) {
      case Phase::idle:
      case Phase::head: has_moved = read_head(); break;
      case Phase::body: has_moved = read_body(); break;
      case Phase::answering: has_moved = write_answer(); break;
      case Phase::lingering: has_moved = false; break;
      case Phase::closed: return;
    }
  }
  listen();
}

void Connection::listen() {
  // Further pipelined requests wait in the kernel.
  if (is_listening_ || (phase_ == Phase::answering && input_.size() >= max_head_bytes)) return;
  is_listening_ = true;
  socket_.async_read_some(asio::buffer(received_), handler([this](const error_code& error, std::size_t size) {
                            is_listening_ = false;
                            error ? close(client_left) : receive(size);
                          }));
}

void Connection::receive(std::size_t size) {
  if (phase_ == Phase::lingering) {
    deadline_.set(std::min(linger_seconds, limits_.client_timeout - since_progress_.seconds()));
  } else {
    input_.append(received_.data(), size);
  }
}

bool Connection::read_head() {
  if (phase_ == Phase::idle) {
    if (input_.find_first_not_of("\r\n") == std::string::npos) {
      input_.clear();
      return false;
    }
    phase_ = Phase::head;
    turn_.emplace(site_);
    if (!is_surplus_) deadline_.set(limits_.client_timeout);
  }
  RequestReader& reader = turn_->reader;
  std::optional<Response> response = reader.read_head(input_);
  if (!response && !reader.has_head()) return false;
  if (!response) response = site_.answer(reader.head(), is_surplus_);
  if (!response) response = reader.read_body(input_);
  if (response) {
    begin_answer(*std::move(response));
    return true;
  }
  phase_ = Phase::body;
  if (reader.head().expects_continue && !reader.is_done()) output_ += "HTTP/1.1 100 Continue\r\n\r\n";
  return true;
}

bool Connection::read_body() {
  RequestReader& reader = turn_->reader;
  std::optional<Response> refusal = reader.read_body(input_);
  if (!refusal && !turn_->share.grow_to(reader.body().size())) refusal = memory_is_full();
  if (refusal) {
    begin_answer(*std::move(refusal));
    return true;
  }
  if (!reader.is_done()) {
    const double earned = static_cast<double>(reader.body().size()) / min_body_bytes_a_second;
    deadline_.set(limits_.client_timeout - std::max(0.0, turn_->clock.seconds() - earned));
    send();
    return phase_ == Phase::closed;
  }
  phase_ = Phase::answering;
  // Only the socket thread may own a connection, or another might be the one to destroy it.
  const auto wake = [&context = context_, weak = weak_from_this()] {
    asio::post(context, [weak] {
      if (const auto self = weak.lock()) self->handler([] {})();
    });
  };
  turn_->exchange = std::make_shared<BufferedExchange>(reader.head(), std::move(reader.body()),
                                                       std::move(turn_->share), wake);
  site_.hand_to_models(turn_->exchange);
  return true;
}

void Connection::begin_answer(Response response) {
  Turn& turn = *turn_;
  const RequestHead& request = turn.reader.head();
  phase_ = Phase::answering;
  turn.outcome.status = response.status;
  turn.outcome.remark = std::move(response.reason);
  turn.is_stream = response.is_stream;
  turn.is_answered = !response.is_stream;
  turn.keep_alive = request.keep_alive && turn.reader.is_done() && !is_draining_ && !is_surplus_ &&
                    !(response.is_stream && request.is_http_1_0);
  site_.complete(response, request);
  output_ += format_head(request, response, turn.keep_alive);
  if (request.method != "HEAD") output_ += response.body;
}

void Connection::collect_answer() {
  Turn& turn = *turn_;
  BufferedExchange::Output output = turn.exchange->collect();
  if (output.response) begin_answer(*std::move(output.response));
  if (!turn.is_stream) return;
  if (!output.events.empty() && !turn.outcome.first_event_seconds)
    turn.outcome.first_event_seconds = turn.clock.seconds();
  if (output.events.empty() && output_.empty() && since_progress_.seconds() >= limits_.keep_alive)
    output.events = keep_alive_bytes(protocol_of(turn.reader.head().path));
  append_stream_part(output_, turn.reader.head(), output.events, output.is_last);
  turn.is_answered = output.is_last;
}

bool Connection::write_answer() {
  // While the socket is full, events stay in the exchange, which then wakes nobody.
  if (send() && !turn_->is_answered) {
    collect_answer();
    send();
  }
  if (phase_ == Phase::closed) return true;
  if (turn_->is_answered && output_.empty()) {
    end_turn();
  } else if (const std::string_view fault = find_reader_fault(); !fault.empty()) {
    close(fault);
  } else {
    set_answer_deadline();
  }
  return phase_ != Phase::answering;
}

/// Whether all of the output has gone.
bool Connection::send() {
  while (!is_blocked_ && sent_of_output_ < output_.size()) {
    error_code error;
    const std::size_t size = socket_.write_some(asio::buffer(output_) + sent_of_output_, error);
    sent_of_output_ += size;
    turn_->outcome.sent_bytes += size;
    since_progress_ = {};
    if (error == asio::error::would_block) {
      is_blocked_ = true;
      socket_.async_wait(
          asio::socket_base::wait_write,
          handler([this](const error_code& /*left to the next write*/) { is_blocked_ = false; }));
    } else if (error) {
      close(client_left);
      return false;
    }
  }
  if (is_blocked_) return false;
  output_.clear();
  if (output_.capacity() > received_.size()) output_.shrink_to_fit();
  sent_of_output_ = 0;
  return true;
}

void Connection::end_turn() {
  turn_->outcome.seconds = turn_->clock.seconds();
  site_.record(client_, turn_->reader.head(), turn_->outcome);
  const bool keep_alive = turn_->keep_alive && !is_draining_;
  const bool may_send_more = !turn_->reader.is_done() || !input_.empty();
  turn_.reset();
  if (keep_alive) {
    phase_ = Phase::idle;
    deadline_.set(limits_.idle_timeout);
  } else if (may_send_more) {
    // Closing on unread bytes would reset the connection, and the client might never see the answer.
    phase_ = Phase::lingering;
    input_.clear();
    ::shutdown(socket_.native_handle(), SHUT_WR);
    since_progress_ = {};
    deadline_.set(linger_seconds);
  } else {
    close({});
  }
}

void Connection::set_answer_deadline() {
  if (is_blocked_ || input_.size() >= max_head_bytes) {
    deadline_.set(check_seconds);
  } else if (turn_->is_stream) {
    deadline_.set(limits_.keep_alive - since_progress_.seconds());
  } else {
    deadline_.clear();
  }
}

void Connection::on_deadline() {
  handler([this] {
    if (phase_ == Phase::head || phase_ == Phase::body) {
      begin_answer(
          error_response(408, "the request arrived too slowly (--client-timeout)", "request_timeout"));
    } else if (phase_ != Phase::answering) {
      close({});
    }
  })();
}

/// Why the client should be dropped; empty if it should not.
std::string_view Connection::find_reader_fault() {
  if (input_.size() >= max_head_bytes && has_hung_up()) return client_left;
  if (!is_blocked_) return {};
  if (since_progress_.seconds() >= limits_.client_timeout)
    return "the client stopped reading (--client-timeout)";
  if (turn_->since_backlog_check.seconds() < std::min(backlog_seconds, limits_.client_timeout)) return {};
  turn_->since_backlog_check = {};
  // One large event, or a burst of them, is no fault of the reader's. Only a backlog that lasts and grows is.
  const std::size_t uncollected = turn_->exchange ? turn_->exchange->uncollected_bytes() : 0;
  const std::size_t before = std::exchange(turn_->backlog, output_.size() - sent_of_output_ + uncollected);
  if (before > limits_.unread_bytes && turn_->backlog > before)
    return "the client reads too slowly (--max-unread)";
  return {};
}

bool Connection::has_hung_up() {
  pollfd request{.fd = socket_.native_handle(), .events = POLLRDHUP};
  return ::poll(&request, 1, 0) > 0;
}

void Connection::close(std::string_view remark) {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  deadline_.clear();
  error_code ignored;
  std::ignore = socket_.close(ignored);
  on_closed_(shared_from_this());
  if (!turn_) return;
  if (turn_->exchange) turn_->exchange->abandon();
  turn_->outcome.status = client_lost_status;
  turn_->outcome.seconds = turn_->clock.seconds();
  turn_->outcome.remark = remark;
  site_.record(client_, turn_->reader.head(), turn_->outcome);
  turn_.reset();
}

}  // namespace pestle::server
