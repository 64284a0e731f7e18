#include "server/protocols/field_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/nearest_name.hpp"
#include "server/log.hpp"
#include "server/refusal.hpp"

namespace pestle::server {
namespace {

constexpr std::size_t max_logged_names = 100;
constexpr std::size_t max_logged_name_bytes = 64;

bool is_among(const Field& field, std::string_view values) {
  constexpr std::string_view separator = " or ";
  const std::size_t end = values.find(separator);
  if (end == std::string_view::npos) return !values.empty() && field.equals(values);
  return field.equals(values.substr(0, end)) || field.equals(values.substr(end + separator.size()));
}

void require_neutral(const Field& field, const Unsupported& parameter) {
  if (!field || is_among(field, parameter.neutral)) return;
  std::string problem = "is not supported";
  if (!parameter.neutral.empty()) problem += fmt::format(", unless it is {}", parameter.neutral);
  if (!parameter.instead.empty()) problem += fmt::format("; use {}", parameter.instead);
  field.refuse(problem, "unsupported_parameter");
}

void log_unknown_name(std::string_view name, std::string_view owner) {
  static std::mutex mutex;
  static std::set<std::string> logged;
  const std::string line =
      fmt::format(R"({} has the unknown field "{}")", owner, name.substr(0, max_logged_name_bytes));
  const std::scoped_lock lock(mutex);
  if (logged.size() == max_logged_names || !logged.insert(line).second) return;
  log_warning(logged.size() < max_logged_names ? line : line + "; no more of these are logged");
}

/// The name that is read or unsupported, and that `name` is or nearly is.
std::optional<std::string_view> meant_name(std::string_view name, const FieldNames& names) {
  std::vector<std::string_view> candidates = names.read;
  for (const Unsupported& parameter : names.unsupported) candidates.push_back(parameter.name);
  return nearest_name(name, candidates);
}

}  // namespace

void refuse_if_set(const Field& body, const Unsupported& parameter) {
  require_neutral(body[parameter.name], parameter);
}

FieldNames FieldNames::with(const FieldNames& more) const {
  FieldNames all = more;
  all.read.insert(all.read.end(), read.begin(), read.end());
  all.harmless.insert(all.harmless.end(), harmless.begin(), harmless.end());
  all.unsupported.insert(all.unsupported.end(), unsupported.begin(), unsupported.end());
  return all;
}

void FieldNames::check(const Field& object) const {
  if (!object.is_object()) return;
  std::size_t unknown = 0;
  for (const auto& [name, field] : object.members()) {
    if (!field || std::ranges::count(read, name) > 0 || std::ranges::count(harmless, name) > 0) continue;
    const std::optional<std::string_view> meant = meant_name(name, *this);
    if (!owner.empty() && meant != name && ++unknown > limits::unknown_names) {
      throw Refusal(400,
                    fmt::format("{} has over the limit of {} unknown fields", owner, limits::unknown_names),
                    "too_many_values", object.path());
    }
    if (meant) {
      const auto parameter = std::ranges::find(unsupported, *meant, &Unsupported::name);
      if (parameter == unsupported.end())
        field.refuse(fmt::format("is unknown; did you mean {}?", *meant), "unknown_parameter");
      require_neutral(field, *parameter);
    } else if (!owner.empty()) {
      log_unknown_name(name, owner);
    }
  }
}

}  // namespace pestle::server
