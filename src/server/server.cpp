#include "server/server.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <future>
#include <list>
#include <thread>
#include <unordered_set>

#include "base/error.hpp"
#include "base/memory_caps.hpp"
#include "base/stopwatch.hpp"
#include "server/connection.hpp"
#include "server/log.hpp"

namespace pestle::server {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

/// Connections beyond the limit that are accepted in order to be refused. Further ones wait in the kernel.
constexpr int max_surplus_connections = 64;
constexpr int files_for_other_uses = 64;
constexpr double accept_retry_seconds = 0.1;

std::string url_of(const tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return endpoint.address().is_v6() ? fmt::format("http://[{}]:{}", address, endpoint.port())
                                    : fmt::format("http://{}:{}", address, endpoint.port());
}

std::vector<tcp::endpoint> resolve(asio::io_context& context, std::string host, int port) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty()) reject_argument("--host takes an address or a name, not \"\"");
  error_code error;
  std::vector<tcp::endpoint> endpoints;
  for (const auto& entry :
       tcp::resolver(context).resolve(host, std::to_string(port), tcp::resolver::numeric_service, error)) {
    if (std::ranges::count(endpoints, entry.endpoint()) == 0) endpoints.push_back(entry.endpoint());
  }
  if (error) fail("cannot listen on \"{}\": {}; check --host", host, error.message());
  return endpoints;
}

error_code listen_at(tcp::acceptor& acceptor, const tcp::endpoint& endpoint) {
  try {
    acceptor.open(endpoint.protocol());
    acceptor.set_option(tcp::acceptor::reuse_address(true));
    if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));
    acceptor.bind(endpoint);
    acceptor.listen();
    return {};
  } catch (const boost::system::system_error& failure) {
    return failure.code();
  }
}

/// A listening socket.
struct Door {
  tcp::acceptor acceptor;
  bool is_accepting = false;
};

/// A name such as localhost may have several addresses, of which this machine may lack some.
std::list<Door> open_doors(asio::io_context& context, const ServerOptions& options) {
  std::list<Door> doors;
  std::string failure;
  for (tcp::endpoint endpoint : resolve(context, options.host, options.port)) {
    if (!doors.empty()) endpoint.port(doors.front().acceptor.local_endpoint().port());
    tcp::acceptor acceptor(context);
    const error_code error = listen_at(acceptor, endpoint);
    if (!error) {
      doors.push_back({std::move(acceptor)});
      continue;
    }
    failure = fmt::format("cannot listen on {}: {}", url_of(endpoint), error.message());
    if (error == asio::error::address_in_use || error == asio::error::access_denied)
      fail("{}; choose another --port", failure);
  }
  if (doors.empty()) fail("{}; --host must be an address of this machine", failure);
  return doors;
}

bool is_on_loopback(const std::list<Door>& doors) {
  return std::ranges::all_of(doors, [](const Door& door) {
    const asio::ip::address address = door.acceptor.local_endpoint().address();
    if (address.is_v6() && address.to_v6().is_v4_mapped())
      return make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
    return address.is_loopback();
  });
}

/// The usual soft limit of 1,024 is there only for the sake of select(2).
void raise_file_limit(int connections) {
  const rlim_t wanted = static_cast<rlim_t>(connections) + max_surplus_connections + files_for_other_uses;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

class Server::Listener {
 public:
  explicit Listener(const ServerOptions& options)
      : doors_(open_doors(context_, options)), site_(options, is_on_loopback(doors_)) {
    raise_file_limit(options.limits.connections);
    for (const Door& door : doors_)
      log_info(fmt::format("listening on {}", url_of(door.acceptor.local_endpoint())));
    if (!is_on_loopback(doors_) && options.access.api_key.empty())
      log_warning("anyone who can reach this port can use the server; --api-key restricts it");
    accept();
    thread_ = std::jthread([this] { context_.run(); });
  }

  ~Listener() {  // NOLINT(bugprone-exception-escape): only if a few bytes cannot be allocated.
    stop(&Connection::cancel);
    work_.reset();
  }

  void serve(ModelSet& models) {
    const bool can_chat = std::ranges::count(models.list(), ModelKind::decoder, &ModelCard::kind) > 0;
    on_socket_thread([&] {
      site_.open(models);
      if (doors_.empty()) return;
      const std::string url = url_of(doors_.front().acceptor.local_endpoint());
      log_info(fmt::format("ready: {}OpenAI's API at {}/v1",
                           can_chat ? fmt::format("chat at {}/, ", url) : "", url));
    });
    stopped_.get_future().wait();
    on_socket_thread([this] { site_.close(); });
  }

  void stop(void (Connection::*how)()) {
    on_socket_thread([this, how] {
      doors_.clear();
      retry_.reset();
      // A copy, as they remove themselves.
      for (const auto& connection : std::vector(connections_.begin(), connections_.end()))
        (*connection.*how)();
      report_if_stopped();
    });
  }

 private:
  void on_socket_thread(std::function<void()> task) {
    std::packaged_task<void()> packaged(std::move(task));
    std::future<void> done = packaged.get_future();
    asio::post(context_,
               [shared = std::make_shared<decltype(packaged)>(std::move(packaged))] { (*shared)(); });
    done.get();
  }

  void accept() {
    if (surplus_count_ >= max_surplus_connections) return;
    for (Door& door : doors_) {
      if (std::exchange(door.is_accepting, true)) continue;
      door.acceptor.async_accept([this, &door](const error_code& error, tcp::socket socket) {
        if (doors_.empty()) return;
        door.is_accepting = false;
        if (error) return retry_later(error.message());
        try {
          admit(std::move(socket));
        } catch (const std::exception& failure) {
          return retry_later(message_of(failure));
        }
        accept();
      });
    }
  }

  /// Out of descriptors, the waiting connection stays waiting, so trying again at once would spin.
  void retry_later(std::string_view cause) {
    if (!since_warning_ || since_warning_->seconds() > 60) {
      log_warning(fmt::format("cannot accept connections for now: {}", cause));
      since_warning_.emplace();
    }
    retry_->set(accept_retry_seconds);
  }

  void admit(tcp::socket socket) {
    const bool is_surplus = std::ssize(connections_) - surplus_count_ >= site_.limits().connections;
    const auto connection = std::make_shared<Connection>(context_, std::move(socket), site_, is_surplus,
                                                         [this](const auto& closed) { remove(closed); });
    connections_.insert(connection);
    if (is_surplus) ++surplus_count_;
    site_.set_connection_count(connections_.size());
    connection->start();
  }

  void remove(const std::shared_ptr<Connection>& connection) {
    connections_.erase(connection);
    if (connection->is_surplus()) --surplus_count_;
    site_.set_connection_count(connections_.size());
    accept();
    report_if_stopped();
  }

  void report_if_stopped() {
    if (doors_.empty() && connections_.empty() && !std::exchange(has_stopped_, true)) stopped_.set_value();
  }

  asio::io_context context_{1};
  asio::executor_work_guard<asio::io_context::executor_type> work_ = asio::make_work_guard(context_);
  std::list<Door> doors_;
  Site site_;
  std::unordered_set<std::shared_ptr<Connection>> connections_;
  int surplus_count_ = 0;
  std::optional<Deadline> retry_{std::in_place, context_, [this] { accept(); }};
  std::optional<Stopwatch> since_warning_;
  bool has_stopped_ = false;
  std::promise<void> stopped_;
  std::jthread thread_;
};

Server::Server(const ServerOptions& options) : listener_(std::make_unique<Listener>(options)) {}

Server::~Server() {
  listener_.reset();
  flush_log();
}

void Server::serve(ModelSet& models) { listener_->serve(models); }

void Server::drain() { listener_->stop(&Connection::drain); }

void Server::cancel() { listener_->stop(&Connection::cancel); }

}  // namespace pestle::server
