// One HTTP request and its answer, as the routes see them. They know nothing of sockets.
#pragma once

#include <functional>
#include <string_view>

#include "base/work_watch.hpp"
#include "server/http.hpp"

namespace pestle::server {

/// Any thread may call any method. None blocks, and once the client has left none has any effect.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  /// Without the query, and with percent escapes decoded.
  virtual std::string_view path() const = 0;
  virtual std::string_view content_type() const = 0;
  virtual std::string_view body() const = 0;

  /// Counts the memory of some work on the request for as long as the result lives, which the exchange must
  /// outlast. Where there is no room, the result refuses the request.
  virtual MemoryTest count_work() = 0;

  /// The whole answer. Once events have begun it can only be an error, which becomes the last of them.
  virtual void respond(Response response) = 0;

  /// Or else status 200 and a stream of events, framed as the path's protocol has it. `name` may be empty.
  virtual void begin_events() = 0;
  virtual void send_event(std::string_view data, std::string_view name) = 0;
  virtual void end_events() = 0;

  /// `handler` runs once, on any thread, if the client leaves or is dropped before the answer is complete;
  /// at once if it already has.
  virtual void on_abandoned(std::function<void()> handler) = 0;
};

}  // namespace pestle::server
