#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "pestle/storage.hpp"

namespace pestle::cli {

void execute(const CacheCommand& command) {
  const std::string directory = cache_directory().string();
  const std::vector<CacheEntry> entries = command.clear ? clear_cache() : list_cache();
  std::uint64_t total_bytes = 0;
  for (const CacheEntry& entry : entries) total_bytes += entry.bytes;

  if (command.json) {
    const auto text_or_null = [](const std::string& text) {
      return text.empty() ? JsonText(std::nullopt) : text;
    };
    std::vector<JsonText> items;
    items.reserve(entries.size());
    for (const CacheEntry& entry : entries) {
      items.push_back(JsonText::object(
          {{"file", entry.file.string()}, {"source", text_or_null(entry.source)}, {"bytes", entry.bytes}}));
    }
    print_json({{"directory", text_or_null(directory)},
                {"entries", JsonText::array(items)},
                {"bytes", total_bytes}});
    return;
  }
  if (directory.empty()) {
    note("there is no cache: set HOME or PESTLE_CACHE to have one");
    return;
  }
  for (const CacheEntry& entry : entries) {
    print(fmt::format("{:>9}  {}  {}\n", format_bytes(entry.bytes), entry.file.filename().string(),
                      entry.source.empty() ? "(damaged)" : entry.source));
  }
  note(fmt::format("{} {} {}", format_bytes(total_bytes), command.clear ? "removed from" : "in", directory));
}

}  // namespace pestle::cli
