#include "cli/suggestion.hpp"

#include <vector>

#include "base/nearest_name.hpp"

namespace pestle::cli {

std::optional<std::string> suggest_word(std::string_view word, const CommandSyntax& command) {
  std::vector<std::string_view> names;
  names.reserve(command.commands.size());
  for (const CommandSyntax& inner : command.commands) names.emplace_back(inner.name);
  // Where a command takes arguments, a plain word is more likely one of those too many.
  if (word.starts_with('-') || !names.empty()) {
    for (const OptionSyntax& option : command.options)
      names.insert(names.end(), option.names.begin(), option.names.end());
  }
  word = word.substr(0, word.find('='));
  std::erase(names, word);
  if (const std::optional<std::string_view> nearest = nearest_name(word, names)) return std::string(*nearest);
  std::erase_if(names, [&](std::string_view name) { return word.size() < 3 || !name.starts_with(word); });
  return names.size() == 1 ? std::optional<std::string>(names.front()) : std::nullopt;
}

}  // namespace pestle::cli
