// The HTTP server. One thread serves every socket.
#pragma once

#include <memory>

#include "server/options.hpp"
#include "server/routes.hpp"

namespace pestle::server {

class Server {
 public:
  /// Listens at once, and says that the models are loading until `serve`. Throws if it cannot listen.
  explicit Server(const ServerOptions& options);
  ~Server();

  /// Returns after `drain` or `cancel`, when the last connection has closed. The models and their services
  /// must be destroyed before the server is.
  void serve(ModelSet& models);

  /// Stops accepting, and lets the requests in hand finish. Any thread may call it.
  void drain();
  /// Stops accepting, and ends the requests in hand with an error. Any thread may call it.
  void cancel();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pestle::server
