#include "server/refusal.hpp"

namespace pestle::server {

Refusal refusal_of(const Error& error) {
  switch (error.kind()) {
    case Error::Kind::invalid_argument: return {400, error.what(), "invalid_value"};
    case Error::Kind::context_overflow: return {400, error.what(), "context_length_exceeded"};
    case Error::Kind::busy: return {429, error.what(), "queue_full"};
    case Error::Kind::cancelled: return {503, error.what(), "cancelled"};
    case Error::Kind::failed: break;
  }
  return {500, error.what()};
}

std::string without_folder(std::string message, const std::filesystem::path& folder) {
  if (!folder.is_absolute() || !folder.has_relative_path()) return message;
  for (const std::string& prefix : {folder.string() + ": ", (folder / "").string()}) {
    if (message.starts_with(prefix)) message.erase(0, prefix.size());
    if (const std::size_t at = message.find(' ' + prefix); at != std::string::npos)
      message.erase(at + 1, prefix.size());
  }
  return message;
}

}  // namespace pestle::server
