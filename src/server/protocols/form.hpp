// A body of the type multipart/form-data, as clients upload files.
#pragma once

#include <string_view>
#include <vector>

namespace pestle::server {

/// It points into the body.
struct FormPart {
  std::string_view name;
  std::string_view value;
};

/// Throws a `Refusal` if the body is not of that type, or is malformed.
std::vector<FormPart> read_form(std::string_view content_type, std::string_view body);

}  // namespace pestle::server
