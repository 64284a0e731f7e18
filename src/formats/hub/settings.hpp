// The environment variables that Pestle shares with huggingface_hub.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

#include "formats/hub/token.hpp"
#include "pestle/common.hpp"

namespace pestle::hub {

/// These are empty if no variable gives a place for them.
std::filesystem::path cache_root();
std::filesystem::path token_path();

bool is_switched_on(const char* variable);
bool is_offline();
/// What forbids a download, and what to do about it.
std::string_view why_offline();

/// While it lives, its thread finds models in the cache or not at all, as if HF_HUB_OFFLINE were set.
class StayOffline {
 public:
  StayOffline();
  StayOffline(const StayOffline&) = delete;
  StayOffline& operator=(const StayOffline&) = delete;
  ~StayOffline();
};

struct Connection {
  std::string endpoint;
  AccessToken token;
  /// How long the server may stay silent when asked about a file, and when sending one.
  std::chrono::seconds metadata_timeout;
  std::chrono::seconds download_timeout;

  static Connection from_environment(const Observer& observer);
};

}  // namespace pestle::hub
