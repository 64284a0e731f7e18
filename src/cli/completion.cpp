#include "cli/completion.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "base/error.hpp"
#include "formats/hub/downloads.hpp"

namespace pestle::cli {
namespace {

struct Script {
  std::string_view shell;
  std::string_view text;
};

// CMake writes this list.
constexpr auto scripts = std::to_array<Script>({
#include "completion_scripts.inc"
});

class Suggestions {
 public:
  explicit Suggestions(std::string_view typed) : typed_(typed) {}

  void add(std::string_view word, std::string_view help = {}) {
    if (word.starts_with(typed_)) lines_ += fmt::format("{}{}{}\n", word, help.empty() ? "" : "\t", help);
  }

  /// In a placeholder, words in small letters stand for themselves.
  void add_values(const OptionSyntax& option) {
    for (const auto part : std::views::split(option.placeholder, '|')) {
      const std::string_view choice(part.begin(), part.end());
      if (choice == "FILE") paths_ = "files";
      if (choice == "DIR" || choice == "MODEL") paths_ = "folders";
      if (choice == "MODEL")
        std::ranges::for_each(hub::cached_repo_ids(), [&](const std::string& id) { add(id); });
      if (!choice.empty() && std::islower(static_cast<unsigned char>(choice.front())) != 0) add(choice);
    }
  }

  std::string text() const { return fmt::format("{}\n{}", paths_, lines_); }

 private:
  std::string_view typed_;
  std::string_view paths_ = "nothing";
  std::string lines_;
};

/// Where in the grammar some words lead.
struct Place {
  const OptionSyntax* find_option(std::string_view name) const {
    const auto found = std::ranges::find_if(
        command->options, [&](const OptionSyntax& option) { return std::ranges::count(option.names, name); });
    return found == command->options.end() ? nullptr : &*found;
  }

  bool is_option(std::string_view word) const { return !options_ended && word.starts_with('-'); }

  void pass(std::string_view word) {
    if (awaiting_value != nullptr) {
      awaiting_value = nullptr;
    } else if (is_option(word)) {
      options_ended = word == "--";
      const OptionSyntax* option = find_option(word);
      if (option != nullptr && !option->placeholder.empty()) awaiting_value = option;
    } else if (const auto next = std::ranges::find(command->commands, word, &CommandSyntax::name);
               next != command->commands.end()) {
      *this = {&*next};
    } else if (argument < command->arguments.size() && !command->arguments[argument].repeats) {
      ++argument;
    }
  }

  const CommandSyntax* command;
  std::size_t argument = 0;
  const OptionSyntax* awaiting_value = nullptr;
  bool options_ended = false;
};

}  // namespace

std::string complete(const CommandSyntax& program, std::span<const std::string> words) {
  if (words.empty()) reject_argument("__complete takes the words typed so far, the last perhaps empty");
  Place place{&program};
  for (const std::string& word : words.first(words.size() - 1)) place.pass(word);
  std::string_view typed = words.back();
  if (const std::size_t equals = typed.find('=');
      place.awaiting_value == nullptr && place.is_option(typed) && equals != std::string_view::npos) {
    place.awaiting_value = place.find_option(typed.substr(0, equals));
    if (place.awaiting_value != nullptr) typed.remove_prefix(equals + 1);
  }

  Suggestions suggestions(typed);
  if (place.awaiting_value != nullptr) {
    suggestions.add_values(*place.awaiting_value);
  } else if (place.is_option(typed)) {
    for (const OptionSyntax& option : place.command->options) {
      for (const std::string& name : option.names) suggestions.add(name, option.help);
    }
  } else if (place.argument < place.command->arguments.size()) {
    suggestions.add_values(place.command->arguments[place.argument]);
  } else {
    for (const CommandSyntax& command : place.command->commands) suggestions.add(command.name, command.help);
  }
  return suggestions.text();
}

std::string_view completion_script(std::string_view shell) {
  const auto* const found = std::ranges::find(scripts, shell, &Script::shell);
  if (found == scripts.end())
    reject_argument("there is no completion for \"{}\"; choose bash, zsh or fish", shell);
  return found->text;
}

}  // namespace pestle::cli
