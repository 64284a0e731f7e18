// Shell completion. The scripts in completions/ ask `pestle __complete WORD...`, which reads the real
// parser's grammar, so they cannot fall behind it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pestle::cli {

struct OptionSyntax {
  std::vector<std::string> names;  ///< With their dashes.
  /// As the help shows it, such as `FILE` or `ngram|self|MODEL`. Empty for a switch.
  std::string placeholder;
  std::string help;
  bool repeats = false;  ///< An argument that takes all the words that are left.
};

struct CommandSyntax {
  std::string name;
  std::string help;
  std::vector<OptionSyntax> options;
  std::vector<OptionSyntax> arguments;
  std::vector<CommandSyntax> commands;
};

/// `words` follow the program's name, and the last is being typed. The first line of the result says what the
/// shell should add: `files`, `folders` or `nothing`. Each other line is a word, perhaps with a tab and help.
std::string complete(const CommandSyntax& program, std::span<const std::string> words);

std::string_view completion_script(std::string_view shell);

}  // namespace pestle::cli
