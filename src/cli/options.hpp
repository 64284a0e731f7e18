// The kinds of option, and those that several commands share.
#pragma once

#include <charconv>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "cli/model_flags.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace pestle::cli {

template <class T>
T parse_number(const std::string& text, const std::string& option, T least, T most) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least && value <= most) return value;
  const std::string_view kind = std::is_integral_v<T> ? "a whole number" : "a number";
  if (std::is_floating_point_v<T> && most == std::numeric_limits<T>::max()) {
    reject_argument("{} takes {} from {} up, not \"{}\"", option, kind, least, text);
  }
  reject_argument("{} takes {} from {} to {}, not \"{}\"", option, kind, least, most, text);
}

/// An option or an argument that has been declared. arguments.cpp ties it to CLI11.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required(bool is_required = true) const;
  /// For an argument that takes all the words that are left.
  Option repeats() const;
  void placeholder(const std::string& text) const;
  void needs(Option other) const;
  void excludes(std::initializer_list<Option> others) const;
  void excludes_named(std::initializer_list<const char*> names) const;

 private:
  CLI::Option* option_;
};

/// An option that something other than a command line can set.
struct Flag {
  std::string key;          ///< Its long name, without the dashes.
  std::string placeholder;  ///< Empty for a switch, which takes "true" or "false".
  std::function<void(const std::string&)> take;
  bool repeats = false;
};

/// Declares the options of one command. Values bypass CLI11's conversions, which wrap negative numbers
/// around, read "010" as octal, split "[a,b]" and take an empty argument for none.
class Options {
 public:
  /// Each option is also added to `flags`, unless that is null.
  explicit Options(CLI::App* app, std::vector<Flag>* flags = nullptr) : app_(app), flags_(flags) {}

  // arguments.cpp ties these five to CLI11.
  std::string command_name() const;
  void heading(const std::string& title);
  void footer(const std::string& text);
  /// Calls `take` for each time that the option is given.
  Option each(const std::string& names, const std::string& placeholder, const std::string& help,
              const std::function<void(const std::string&)>& take);
  Option on_flag(const std::string& name, const std::string& help, const std::function<void()>& act);

  template <class Target>
  Option text(const std::string& names, const std::string& placeholder, Target& target,
              const std::string& help) {
    return each(names, placeholder, help, [&target](const std::string& value) { target = value; });
  }

  template <class Target>
  Option file(const std::string& name, Target& target, const std::string& help) {
    return each(name, "FILE", help, [&target, name](const std::string& value) {
      if (value.empty()) reject_argument("{} takes a file name, not \"\"", name);
      target = value;
    });
  }

  template <class Target, class T>
  Option number(const std::string& names, Target& target, const std::string& help, T least,
                T most = std::numeric_limits<T>::max()) {
    const std::string long_name = names.substr(names.find("--"));
    return each(names, std::is_integral_v<T> ? "N" : "X", help, [=, &target](const std::string& value) {
      target = parse_number(value, long_name, least, most);
    });
  }

  template <class Target>
  Option size(const std::string& name, Target& target, const std::string& help) {
    return each(name, "SIZE", help,
                [&target, name](const std::string& value) { target = parse_size(value, name); });
  }

  Option list(const std::string& name, const std::string& placeholder, std::vector<std::string>& target,
              const std::string& help);
  /// A switch that turns `target` from its default.
  Option flag(const std::string& name, bool& target, const std::string& help);

  template <class Target>
  Option model(Target& target) {
    return text("MODEL", "", target, "A folder, a GGUF file, or a Hub id: owner/name[:TAG][@revision]")
        .required(std::is_same_v<Target, std::string>);
  }

  Option json(bool& target);
  Option chat_template(std::filesystem::path& target);
  Option parse_special(ChatOptions& chat);
  Option think(std::optional<bool>& target);
  void loading(ModelFlags& load);
  /// The loading options of commands that write replies.
  void generating(ModelFlags& load);

 private:
  /// Bytes, such as "65536", "512M" or "1.5GiB". The units are powers of 1,024.
  static std::uint64_t parse_size(const std::string& text, const std::string& option);

  void record(const std::string& names, Flag flag);

  CLI::App* app_;
  std::vector<Flag>* flags_;
};

/// The options that `declare` declares.
std::vector<Flag> list_flags(FunctionRef<void(Options)> declare);

}  // namespace pestle::cli
