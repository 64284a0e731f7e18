#pragma once

#include <string>
#include <string_view>

namespace pestle::server {

/// An error's `code` and `message` for the log, less whatever the message may repeat of the request. Messages
/// show a request's text only in quotes, in a schema's path, or after the place at which a template failed.
std::string reason_for_log(std::string_view code, std::string_view message);

}  // namespace pestle::server
