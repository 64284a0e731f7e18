// Times as Go writes them.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "server/protocols/field.hpp"

namespace pestle::server::ollama {

/// RFC 3339, in UTC.
std::string timestamp(std::time_t time);
inline std::int64_t nanoseconds(double seconds) { return static_cast<std::int64_t>(seconds * 1e9); }
/// A number of seconds, or a text such as `1h30m`.
std::optional<double> read_seconds(const Field& field);

}  // namespace pestle::server::ollama
