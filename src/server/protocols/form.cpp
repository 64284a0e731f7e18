#include "server/protocols/form.hpp"

#include <fmt/core.h>

#include <cstring>
#include <optional>
#include <string>

#include "server/http.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

constexpr std::size_t max_form_parts = 64;
constexpr std::size_t max_part_head_bytes = 8192;
constexpr std::string_view line_end = "\r\n";

[[noreturn]] void refuse_form(std::string_view cause) {
  throw Refusal(400, fmt::format("the body is not valid multipart/form-data: {}", cause), "invalid_form");
}

/// Takes linear time, whatever the two hold.
std::size_t find_bytes(std::string_view text, std::string_view wanted) {
  const void* found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

/// In a header such as `form-data; name="file"; filename="a;b.wav"`.
std::optional<std::string_view> header_parameter(std::string_view header, std::string_view wanted) {
  for (std::size_t at = header.find(';'); at != std::string_view::npos;) {
    const std::size_t equals = header.find('=', at);
    if (equals == std::string_view::npos) break;
    const std::size_t name = header.find_first_not_of("; \t", at);
    const bool is_quoted = header.substr(equals + 1).starts_with('"');
    const std::size_t first = equals + (is_quoted ? 2 : 1);
    const std::size_t end = header.find_first_of(is_quoted ? "\"" : "; \t", first);
    if (lower_case(header.substr(name, equals - name)) == wanted) return header.substr(first, end - first);
    at = header.find(';', end);
  }
  return std::nullopt;
}

/// `part` starts with the line break after its boundary.
FormPart read_form_part(std::string_view part) {
  const std::size_t head_size = part.substr(0, max_part_head_bytes).find("\r\n\r\n");
  if (head_size == std::string_view::npos) refuse_form("a part's headers do not end");
  const std::string_view head = part.substr(0, head_size);
  const std::size_t start = lower_case(head).find("\r\ncontent-disposition:");
  const std::string_view rest = start == std::string::npos ? "" : head.substr(start + line_end.size());
  const std::optional<std::string_view> name = header_parameter(rest.substr(0, rest.find(line_end)), "name");
  if (!name) refuse_form("a part has no name");
  return {*name, part.substr(head_size + 2 * line_end.size())};
}

}  // namespace

std::vector<FormPart> read_form(std::string_view content_type, std::string_view body) {
  if (!lower_case(content_type).starts_with("multipart/form-data")) {
    throw Refusal(400, "this route takes multipart/form-data, as from `curl -F file=@speech.wav`",
                  "invalid_form");
  }
  const std::string_view boundary = header_parameter(content_type, "boundary").value_or("");
  if (boundary.empty()) refuse_form("its Content-Type names no boundary");
  const std::string delimiter = fmt::format("\r\n--{}", boundary);
  const std::string_view opening = std::string_view(delimiter).substr(line_end.size());
  const std::size_t first = find_bytes(body, opening);
  if (first == std::string_view::npos) refuse_form("it lacks its boundary");
  body.remove_prefix(first + opening.size());

  std::vector<FormPart> parts;
  while (!body.starts_with("--")) {
    const std::size_t size = find_bytes(body, delimiter);
    if (size == std::string_view::npos) refuse_form("it ends before its last boundary");
    if (parts.size() == max_form_parts) refuse_form(fmt::format("it has more than {} parts", max_form_parts));
    parts.push_back(read_form_part(body.substr(0, size)));
    body.remove_prefix(size + delimiter.size());
  }
  return parts;
}

}  // namespace pestle::server
