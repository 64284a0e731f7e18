#include "server/page.hpp"

#include <fmt/core.h>

#include <array>

namespace pestle::server {
namespace {

using std::string_view_literals::operator""sv;

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// CMake writes this list.
constexpr auto files = std::to_array<PageFile>({
#include "page_files.inc"
});

/// Only the page's own files run, and no string can become markup, so a model's output can only be text.
constexpr std::string_view policy_fields =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "Referrer-Policy: same-origin\r\n";

std::string_view media_type(std::string_view name) {
  if (name.ends_with(".html")) return "text/html";
  if (name.ends_with(".css")) return "text/css";
  return name.ends_with(".js") ? "text/javascript" : "image/svg+xml";
}

}  // namespace

std::optional<Response> find_page_file(std::string_view path) {
  if (!path.starts_with('/')) return std::nullopt;
  const std::string_view name = path == "/" ? "index.html" : path.substr(1);
  for (const PageFile& file : files) {
    if (file.name != name) continue;
    return Response{200, fmt::format("{}; charset=utf-8", media_type(name)), std::string(file.content),
                    std::string(policy_fields)};
  }
  return std::nullopt;
}

}  // namespace pestle::server
