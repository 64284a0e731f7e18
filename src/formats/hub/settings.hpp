// The environment variables that Pestle shares with huggingface_hub.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace pestle::hub {

/// Empty if no variable gives a place for it.
std::filesystem::path cache_root();

bool is_offline();

struct Connection {
  std::string endpoint;
  std::string token;
  /// How long the server may stay silent when asked about a file, and when sending one.
  std::chrono::seconds metadata_timeout;
  std::chrono::seconds download_timeout;

  static Connection from_environment();
};

}  // namespace pestle::hub
