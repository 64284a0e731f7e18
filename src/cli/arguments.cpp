// Parses the command line. CLI11 is slow to compile, so no other file includes it.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>

#include "base/error.hpp"
#include "cli/command_options.hpp"
#include "cli/completion.hpp"
#include "cli/console.hpp"
#include "cli/suggestion.hpp"

namespace pestle::cli {
namespace {

// An argument that CLI11 would misread travels behind a NUL, which no argument can hold.
std::string hidden(std::string_view argument) { return '\0' + std::string(argument); }
std::string revealed(const std::string& argument) {
  return argument.substr(argument.starts_with('\0') ? 1 : 0);
}

CommandSyntax syntax_of(const CLI::App& app) {
  CommandSyntax command{.name = app.get_name(), .help = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    OptionSyntax syntax{.placeholder = option->get_type_name(),
                        .help = option->get_description(),
                        .repeats = option->get_allow_extra_args()};
    for (const std::string& name : option->get_snames()) syntax.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) syntax.names.push_back("--" + name);
    if (option->get_positional() && syntax.placeholder.empty()) syntax.placeholder = option->get_name();
    (option->get_positional() ? command.arguments : command.options).push_back(std::move(syntax));
  }
  for (const CLI::App* inner : app.get_subcommands({})) command.commands.push_back(syntax_of(*inner));
  return command;
}

/// Leaves out which options exclude which: an error says so when it matters.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
    column_width(26);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return " " + option->get_type_name();
  }
};

/// The command line, and the command that it chose.
class Grammar {
 public:
  Grammar() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "pestle " PESTLE_VERSION, "Print the version and exit");
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.group("Commands");
    add(app_, "run", run_, "Stream a reply to a prompt, or chat");
    add(app_, "tokenize", tokenize_, "Turn text into token ids, or back");
    add(app_, "score", score_, "Print the perplexity of a text");
    add(app_, "embed", embed_, "Print a vector for each text");
    add(app_, "rerank", rerank_, "Sort documents by how well they answer a query");
    add(app_, "transcribe", transcribe_, "Print what is said in a recording, or subtitles");
    add(app_, "classify", classify_, "Print each text's labels, or its labelled spans");
    add(app_, "serve", serve_, "Serve models over OpenAI's HTTP API, with a chat page");
    add(app_, "bench", bench_, "Measure a model's speed, or this machine's limits");
    add(app_, "explain", explain_, "Show what the compiler makes of a model");
    add(app_, "profile", profile_, "Show where a model's time goes, beside this machine's limits");
    add(app_, "tune", tune_, "Search for faster ways to run a model on this machine, and remember them");
    add(app_, "quantize", quantize_, "Write a smaller, faster copy of a model");
    add(app_, "pull", pull_, "Download or update a model, and print its folder");
    add(app_, "inspect", inspect_, "Say whether a model is supported, and how much memory it needs");
    add(app_, "devices", devices_, "List the CPU and the GPUs that models can run on");
    CLI::App& cache = *app_.add_subcommand("cache", "List or clear Pestle's own cache of packed weights");
    add(cache, "list", list_, "List the cache's files");
    add(cache, "clear", clear_, "Remove the cache's files; models are left alone");
    add(app_, "completion", completion_, "Print the script that completes this command in a shell");
    app_.footer("'pestle COMMAND --help' lists a command's options.");
  }

  CommandSyntax syntax() const { return syntax_of(app_); }

  Command parse(int argc, const char* const* argv) {
    try {
      app_.parse(prepare(argc, argv));
    } catch (const CLI::CallForHelp&) {
      return HelpCommand{app_.help()};
    } catch (const CLI::CallForVersion& version) {
      return HelpCommand{fmt::format("{}\n", version.what())};
    } catch (const CLI::ExtrasError&) {
      refuse_mistyped_word();
      const std::string word = first_unexpected();
      const bool is_prompt = command_path().ends_with(" run") && !word.starts_with('-');
      reject_argument("unexpected \"{}\"; {}see '{} --help'", word,
                      is_prompt ? "put a prompt of several words in quotes, or " : "", command_path());
    } catch (const CLI::ParseError& error) {
      refuse_mistyped_word();  // It may be why something is missing.
      reject_argument("{}; see '{} --help'", error.what(), command_path());
    }
    if (!chosen_) reject_argument("a command is needed\n\n{}", app_.help());
    if (auto* serve = std::get_if<ServeCommand>(&*chosen_)) list_models_to_serve(*serve, given_flags());
    return *std::move(chosen_);
  }

 private:
  template <class T>
  void add(CLI::App& parent, const std::string& name, T& command, const std::string& summary) {
    CLI::App* app = parent.add_subcommand(name, summary);
    declare(Options(app), command);
    app->callback([this, &command] { chosen_ = command; });
  }

  FlagNames given_flags() const {
    FlagNames given;
    for (const CLI::Option* option : app_.get_subcommands().front()->parse_order())
      given.insert(option->get_lnames().begin(), option->get_lnames().end());
    return given;
  }

  bool takes_value(std::string_view command, const std::string& word) const {
    const auto named = app_.get_subcommands([&](const CLI::App* app) { return app->get_name() == command; });
    if (named.empty() || !word.starts_with('-')) return false;
    const CLI::Option* option = named.front()->get_option_no_throw(word);
    return option != nullptr && option->get_items_expected_max() > 0;
  }

  /// The arguments as CLI11 wants them: last first, and without the forms that it misreads.
  std::vector<std::string> prepare(int argc, const char* const* argv) const {
    std::vector<std::string> arguments;
    bool options_ended = false;
    for (int i = 1; i < argc; ++i) {
      const std::string argument = argv[i];
      if (options_ended || argument == "++" || argument.starts_with('[')) {
        // It would end the command at "++", and split "[a,b]" in a list.
        arguments.push_back(hidden(argument));
      } else if (argument == "--" && i > 1) {
        // It would end the command here too, if a list has begun.
        options_ended = true;
      } else if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
        // It would take the next argument as the value of "--name=".
        arguments.insert(arguments.end(), {argument.substr(0, argument.size() - 1), ""});
      } else {
        arguments.push_back(argument);
        if (i + 1 < argc && takes_value(argv[1], argument)) arguments.push_back(hidden(argv[++i]));
      }
    }
    std::ranges::reverse(arguments);
    return arguments;
  }

  /// CLI11's own message lists them all, backwards.
  std::string first_unexpected() const {
    const std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
    const auto extra = std::ranges::find_if(extras, [](const std::string& word) { return word != "--"; });
    return extra == extras.end() ? "--" : revealed(*extra);
  }

  void refuse_mistyped_word() const {
    const CLI::App* app = &app_;
    while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
    const CommandSyntax command = syntax_of(*app);
    for (const std::string& word : app_.remaining(/*recurse=*/true)) {
      if (const std::optional<std::string> meant = suggest_word(word, command))
        reject_argument(R"(unexpected "{}"; did you mean "{}"?)", word, *meant);
    }
  }

  /// The commands named so far, such as "pestle cache list".
  std::string command_path() const {
    std::string path = app_.get_name();
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands().front();
      path += " " + app->get_name();
    }
    return path;
  }

  CLI::App app_{"Pestle runs Hugging Face models straight from their safetensors files.", "pestle"};
  RunCommand run_;
  TokenizeCommand tokenize_;
  ScoreCommand score_;
  EmbedCommand embed_;
  RerankCommand rerank_;
  TranscribeCommand transcribe_;
  ClassifyCommand classify_;
  ServeCommand serve_;
  BenchCommand bench_;
  ExplainCommand explain_;
  ProfileCommand profile_;
  TuneCommand tune_;
  QuantizeCommand quantize_;
  PullCommand pull_;
  InspectCommand inspect_;
  DevicesCommand devices_;
  CacheCommand list_;
  CacheCommand clear_{.clear = true};
  CompletionCommand completion_;
  std::optional<Command> chosen_;
};

}  // namespace

Option Option::required(bool is_required) const { return Option(option_->required(is_required)); }

Option Option::repeats() const { return Option(option_->expected(1, -1)->allow_extra_args()); }

void Option::placeholder(const std::string& text) const { option_->type_name(text); }

void Option::needs(Option other) const { option_->needs(other.option_); }

void Option::excludes(std::initializer_list<Option> others) const {
  for (const Option other : others) option_->excludes(other.option_);
}

void Option::excludes_named(std::initializer_list<const char*> names) const {
  for (const char* name : names) option_->excludes(name);
}

std::string Options::command_name() const { return app_->get_name(); }

void Options::heading(const std::string& title) { app_->option_defaults()->group(title); }

void Options::footer(const std::string& text) { app_->footer(text); }

Option Options::each(const std::string& names, const std::string& placeholder, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
  record(names, {.placeholder = placeholder, .take = take});
  const CLI::callback_t take_all = [take](const CLI::results_t& values) {
    for (const std::string& value : values) take(revealed(value));
    return true;
  };
  return Option(app_->add_option(names, take_all, help)->type_name(placeholder)->take_all());
}

Option Options::on_flag(const std::string& name, const std::string& help, const std::function<void()>& act) {
  return Option(app_->add_flag_callback(name, act, help));
}

std::vector<Flag> list_flags(FunctionRef<void(Options)> declare) {
  CLI::App app;
  std::vector<Flag> flags;
  declare(Options(&app, &flags));
  return flags;
}

Command parse_arguments(int argc, const char* const* argv) {
  if (argc > 1 && std::string_view(argv[1]) == "__complete")
    return HelpCommand{complete(Grammar().syntax(), std::vector<std::string>(argv + 2, argv + argc))};
  return Grammar().parse(argc, argv);
}

void execute(const HelpCommand& command) { print(command.text); }

}  // namespace pestle::cli
