#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/interrupt.hpp"
#include "cli/loaded_models.hpp"
#include "cli/stop_signals.hpp"
#include "loading/devices.hpp"
#include "server/log.hpp"
#include "server/server.hpp"

namespace pestle::cli {
namespace {

/// Warnings can quote a request's numbers, so there is no end of different ones.
constexpr std::size_t max_warnings = 100;

std::vector<std::string> served_names(const ServeCommand& command) {
  const std::vector<std::string>& names = command.names.empty() ? command.models : command.names;
  if (names.size() != command.models.size()) {
    reject_argument("give --served-model-name once for each model or not at all, not {} for {}", names.size(),
                    command.models.size());
  }
  for (const std::string& name : names) {
    if (name.empty() || utf8::find_invalid(name) != std::string::npos)
      reject_argument("a model needs a name, in UTF-8; --served-model-name gives it one");
    if (std::ranges::count(names, name) > 1)
      reject_argument("two models are named \"{}\"; --served-model-name can tell them apart", name);
  }
  return names;
}

/// Empty if there is none.
std::string key_from_environment() {
  const char* const key = std::getenv("PESTLE_API_KEY");
  if (key == nullptr) return {};
  // Most likely a secret that failed to load, and that must not leave the server open.
  if (*key == '\0')
    reject_argument("PESTLE_API_KEY is empty; set it to a key, or unset it to serve without one");
  return key;
}

void log_warning_once(std::string_view message) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  if (seen.size() < max_warnings && seen.emplace(message).second) server::log_warning(message);
}

}  // namespace

void execute(const ServeCommand& command) {
  const std::vector<std::string> names = served_names(command);
  check_options(command.load);
  server::ServerOptions options = command.server;
  if (options.access.api_key.empty()) options.access.api_key = key_from_environment();

  StopSignals::block();
  server::Server server(options);
  std::atomic<bool> is_loading = true;
  std::atomic<bool> stop_loading = false;
  const auto ask = [&] {
    stop_loading = is_loading.load();
    server.drain();
    server::log_info(fmt::format("draining for up to {} s; another signal cancels", command.drain_timeout));
  };
  const auto insist = [&] {
    server::log_warning("cancelling what is still running");
    server.cancel();
    if (!is_loading) return;
    // The load is stuck where it watches no flag, as on a network drive that is gone.
    server::flush_log();
    exit_at_once(0);
  };
  const StopSignals signals(command.drain_timeout, ask, insist);

  ModelFlags load = command.load;
  load.share_threads = true;
  load.observer.on_warning = log_warning_once;
  load.observer.cancel = &stop_loading;
  std::optional<LoadedModels> models;
  try {
    models.emplace(command, names, load);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) return;
    throw;
  }
  is_loading = false;
  server::ModelSet set(models->served());
  server.serve(set);
}

}  // namespace pestle::cli
