// The command line's grammar. CLI11 is slow to compile, so no other file includes it.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/completion.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/progress.hpp"

namespace pestle::cli {
namespace {

// An argument that CLI11 would misread travels behind a NUL, which no argument can hold.
std::string hidden(std::string_view argument) { return '\0' + std::string(argument); }
std::string revealed(const std::string& argument) {
  return argument.substr(argument.starts_with('\0') ? 1 : 0);
}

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

/// Bytes, such as "65536", "512M" or "1.5GiB". The units are powers of 1,024.
std::uint64_t parse_size(const std::string& text, const std::string& option) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  std::string_view unit(stop, end);
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("KkMmGgTt").find(unit.front());
  if (power != unit.npos) {
    value = std::ldexp(value, 10 * static_cast<int>(power / 2 + 1));
    unit.remove_prefix(unit.substr(1) == "iB" || unit.substr(1) == "i" ? 2 : 1);
  }
  if (error != std::errc() || !(unit.empty() || unit == "B" || unit == "b") ||
      !(value >= 1 && value < 0x1p62))
    reject_argument("{} takes a size such as 512M or 4G, not \"{}\"", option, text);
  return static_cast<std::uint64_t>(value);
}

/// Declares the options of one command. Values bypass CLI11's conversions, which wrap negative numbers
/// around, read "010" as octal, split "[a,b]" and take an empty argument for none.
class Options {
 public:
  explicit Options(CLI::App* app) : app_(app) {}

  void heading(const std::string& title) { app_->option_defaults()->group(title); }

  /// Calls `take` for each time that the option is given.
  CLI::Option* each(const std::string& names, const std::string& placeholder, const std::string& help,
                    const std::function<void(const std::string&)>& take) {
    const CLI::callback_t take_all = [take](const CLI::results_t& values) {
      for (const std::string& value : values) take(revealed(value));
      return true;
    };
    return app_->add_option(names, take_all, help)->type_name(placeholder)->take_all();
  }

  template <class Target>
  CLI::Option* text(const std::string& names, const std::string& placeholder, Target& target,
                    const std::string& help) {
    return each(names, placeholder, help, [&target](const std::string& value) { target = value; });
  }

  template <class Target>
  CLI::Option* file(const std::string& name, Target& target, const std::string& help) {
    return each(name, "FILE", help, [&target, name](const std::string& value) {
      if (value.empty()) reject_argument("{} takes a file name, not \"\"", name);
      target = value;
    });
  }

  template <class Target, class T>
  CLI::Option* number(const std::string& names, Target& target, const std::string& help, T least,
                      T most = std::numeric_limits<T>::max()) {
    const std::string long_name = names.substr(names.find("--"));
    return each(names, std::is_integral_v<T> ? "N" : "X", help, [=, &target](const std::string& value) {
      target = parse_number(value, long_name, least, most);
    });
  }

  template <class Target>
  CLI::Option* size(const std::string& name, Target& target, const std::string& help) {
    return each(name, "SIZE", help,
                [&target, name](const std::string& value) { target = parse_size(value, name); });
  }

  CLI::Option* list(const std::string& name, const std::string& placeholder, std::vector<std::string>& target,
                    const std::string& help) {
    return each(name, placeholder, help, [&target](const std::string& value) { target.push_back(value); });
  }

  /// A switch that turns `target` from its default.
  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return app_->add_flag_callback(name, [&target, value = !target] { target = value; }, help);
  }

  CLI::Option* json(bool& target) { return flag("--json", target, "Print one JSON object"); }

  template <class Target>
  CLI::Option* model(Target& target) {
    return text("MODEL", "", target, "A folder, or a Hub id: owner/name[@revision]")
        ->required(std::is_same_v<Target, std::string>);
  }

  CLI::Option* chat_template(std::filesystem::path& target) {
    return file("--chat-template", target, "A Jinja template to use instead of the model's own");
  }

  CLI::Option* parse_special(ChatOptions& chat) {
    return flag("--parse-special", chat.parse_special, "Let special tokens in chat messages act as such");
  }

  void loading(LoadOptions& load) {
    load.observer = console_observer();
    heading("Model");
    text("--quant", "none|q8|q4", load.quant, "Weights (default: none, the checkpoint's own)");
    text("--kv", "auto|f32|f16|q8", load.kv, "Cached keys and values (default: auto)");
    number("--context", load.context, "Most tokens in a sequence (default: the model's own)", 1);
    each("--lora", "DIR", "A PEFT LoRA adapter to merge into the (first) model: a folder or a Hub id",
         [&load](const std::string& adapter) {
           if (adapter.empty() || !load.lora.empty())
             reject_argument("--lora takes one adapter's folder or Hub id");
           load.lora = adapter;
         });
    chat_template(load.chat_template);
    number("--threads", load.threads, "Default: what affinity, cores and the cgroup quota allow", 1);
    number("--batch-tokens", load.batch_tokens,
           fmt::format("Most tokens in one step (default: {})", load.batch_tokens), 1);
    text("--isa", "auto|portable|avx2|avxvnni|avx512|neon", load.isa, "Instruction set (default: auto)");
    text("--device", "auto|cpu", load.device, "Where the model runs (default: auto)");
    app_->add_flag("--no-jit")->description("Use precompiled kernels only, as all of them are");
  }

  /// The loading options of commands that write replies.
  void generating(LoadOptions& load) {
    loading(load);
    each("--draft", "ngram|self|MODEL",
         "Guess tokens ahead, from earlier text, a 4-bit copy or a smaller model",
         [&load](const std::string& value) {
           if (value.empty()) reject_argument("--draft takes ngram, self or a model, not \"\"");
           load.draft = value;
         });
    size("--kv-memory", load.kv_memory,
         "Most memory for keys and values, such as 512M (default: from what is free)");
  }

  CLI::App* operator->() const { return app_; }

 private:
  CLI::App* app_;
};

void declare_sampling(Options& options, GenerateOptions& generate) {
  options.heading("Sampling (default: as generation_config.json says, else greedy)");
  options.number("--temperature", generate.temperature, "0 is greedy", 0.0F);
  options.number("--top-k", generate.top_k, "Keep the N likeliest tokens; 0 keeps all", 0);
  options.number("--top-p", generate.top_p, "Keep the likeliest tokens up to this total probability", 0.0F,
                 1.0F);
  options.number("--min-p", generate.min_p, "Keep tokens at least X times as likely as the best", 0.0F, 1.0F);
  options.number("--repetition-penalty", generate.repetition_penalty, "Above 1 discourages repeats", 0.0F);
  options.number("--seed", generate.seed, "Repeat a sampled reply (default: random)", std::uint64_t{0});
}

void declare(Options options, RunCommand& run) {
  run.generate.cancel = &interrupt_flag();
  options.model(run.model);
  CLI::Option* prompt =
      options.text("PROMPT", "", run.prompt, "Default: standard input, or a chat on a terminal");
  options.file("--prompt-file", run.prompt_file, "Read the prompt from a file")->excludes(prompt);
  CLI::Option* raw = options.flag("--raw", run.raw, "Continue the prompt, without the chat template");
  options.text("--system", "TEXT", run.system, "The chat's system message")->excludes(raw);
  options.parse_special(run.chat);
  options.number("-n,--max-tokens", run.generate.max_tokens,
                 "Most tokens in the reply (default: the room left)", 0);
  options.each("--stop", "TEXT", "End the reply before this text; may be repeated",
               [&run](const std::string& stop) {
                 if (stop.empty()) reject_argument("--stop takes a text that is not empty");
                 run.generate.stop.push_back(stop);
               });
  options.file("--json-schema", run.schema_file, "Reply only with JSON that satisfies this schema");
  options.flag("--ignore-eos", run.generate.ignore_eos, "Go on past the model's end tokens");
  options.flag("--no-kv-cache", run.generate.kv_cache, "Recompute the whole sequence for each token");
  options.json(run.json);
  declare_sampling(options, run.generate);
  options.generating(run.load);
  raw->excludes("--chat-template");
  options->footer(
      "Examples:\n"
      "  pestle run HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  pestle run gpt2 \"The tide\" -n 32 --temperature 0.8\n"
      "  pestle run ./my-model --system \"Summarise.\" < notes.txt");
}

void declare(Options options, TokenizeCommand& tokenize) {
  tokenize.load.observer = console_observer();
  options.model(tokenize.model);
  CLI::Option* text = options.text("TEXT", "", tokenize.text, "Default: standard input");
  CLI::Option* jsonl =
      options.file("--jsonl", tokenize.jsonl_file, "Read one JSON string a line, and print one array a line");
  CLI::Option* decode = options.flag("--decode", tokenize.decode, "Go from JSON arrays of ids to text");
  options.flag("--no-special", tokenize.special_tokens,
               "Add no BOS or the like; with --decode, leave out special tokens");
  CLI::Option* chat = options.file("--chat", tokenize.chat_file, "Print the prompt for a chat request body");
  options.chat_template(tokenize.load.chat_template)->needs(chat);
  options.parse_special(tokenize.chat);
  jsonl->excludes(text, options.json(tokenize.json));
  chat->excludes(text, jsonl, decode);
  options->footer(
      "Examples:\n"
      "  pestle tokenize gpt2 \"The tide\"\n"
      "  pestle tokenize gpt2 --decode \"[464, 20013]\"\n"
      "  pestle tokenize HuggingFaceTB/SmolLM2-135M-Instruct --chat request.json");
}

void declare(Options options, ScoreCommand& score) {
  options.model(score.model);
  options.file("--file", score.text_file, "The text, scored in consecutive windows of --context tokens")
      ->required();
  options.file("--logits", score.logits_file, "Write the ids and all logits as a safetensors file");
  options.flag("--kl", score.kl, "Compare the predictions with those of the unquantized model");
  options.json(score.json);
  options.loading(score.load);
  options->footer("--file is required. Example:\n  pestle score gpt2 --file essay.txt --context 512");
}

void declare(Options options, EmbedCommand& embed) {
  options.model(embed.model);
  CLI::Option* texts = options.list("TEXT", "", embed.texts, "Default: each line of standard input")
                           ->expected(1, -1)
                           ->allow_extra_args();
  options.file("--jsonl", embed.jsonl_file, "Read one JSON string a line")->excludes(texts);
  options.text("--prefix", "TEXT", embed.prefix,
               "Put this before each text (default: the model's own prompt)");
  options.number("--dimensions", embed.dimensions, "Keep only the first N values", 1);
  CLI::Option* output =
      options.each("--output", "FILE", "Write a NumPy .npy file instead", [&embed](const std::string& name) {
        const std::filesystem::path extension = std::filesystem::path(name).extension();
        if (name.empty() || name == "-" || !(extension.empty() || extension == ".npy"))
          reject_argument(
              "--output takes the name of a .npy file, not \"{}\"; for JSON, redirect standard output", name);
        embed.output_file = name;
      });
  options.json(embed.json)->excludes(output);
  options.loading(embed.load);
  options->footer(
      "Examples:\n"
      "  pestle embed sentence-transformers/all-MiniLM-L6-v2 \"The tide\" \"The moon\"\n"
      "  pestle embed intfloat/e5-small-v2 --prefix \"passage: \" --jsonl texts.jsonl --output texts.npy");
}

void declare(Options options, RerankCommand& rerank) {
  options.model(rerank.model);
  options.text("QUERY", "", rerank.query, "What is searched for")->required();
  options.list("DOCUMENT", "", rerank.documents, "Texts, printed best first with their scores")
      ->required()
      ->expected(1, -1)
      ->allow_extra_args();
  options.text("--prefix", "TEXT", rerank.prefix,
               "Put this before the query (default: the model's own prompt)");
  options.number("--top-n", rerank.top_n, "Print only the best N", 1);
  options.json(rerank.json);
  options.loading(rerank.load);
  options->footer(
      "Example:\n"
      "  pestle rerank cross-encoder/ms-marco-MiniLM-L6-v2 \"Why tides?\" \"Tea is hot\" \"The moon pulls\"");
}

void declare_limits(Options& options, ServeCommand& serve) {
  server::Limits& limits = serve.server.limits;
  const auto count = [&](const std::string& name, int& target, std::string_view help) {
    options.number(name, target, fmt::format("{} (default: {})", help, target), 1, 1 << 20);
  };
  const auto size = [&](const std::string& name, std::uint64_t& target, std::string_view help) {
    options.size(name, target, fmt::format("{} (default: {}M)", help, target >> 20));
  };
  const auto seconds = [&](const std::string& name, double& target, std::string_view help, double least) {
    options.number(name, target, fmt::format("{} (default: {})", help, target), least, 86400.0)
        ->type_name("SECONDS");
  };
  options.heading("Limits");
  count("--max-running", serve.service.max_running, "Replies in a model's batch at once");
  count("--max-queue", serve.service.max_queued, "Replies, or an encoder's requests, that may wait");
  count("--max-connections", limits.connections, "Connections open at once");
  size("--max-body", limits.body_bytes, "One request's body");
  size("--request-memory", limits.request_memory, "The bodies of all unanswered requests");
  size("--max-unread", limits.unread_bytes, "How far a client may fall behind its stream");
  seconds("--client-timeout", limits.client_timeout, "For headers, and for a pause in sending or reading",
          0.01);
  seconds("--idle-timeout", limits.idle_timeout, "Between a connection's requests", 0.01);
  seconds("--keep-alive", limits.keep_alive, "Silence after which a stream gets a comment", 0.01);
  seconds("--drain-timeout", serve.drain_timeout, "For running requests after SIGTERM or SIGINT", 0.0);
}

void declare(Options options, ServeCommand& serve) {
  server::Access& access = serve.server.access;
  options.list("MODEL", "", serve.models, "Folders, or Hub ids; the first is the default")
      ->required()
      ->expected(1, -1)
      ->allow_extra_args();
  options.text("--host", "ADDRESS", serve.server.host, "Default: 127.0.0.1; 0.0.0.0 or :: is every network");
  options.number("--port", serve.server.port, "Default: 8000; 0 takes a free one", 0, 65535);
  options.each("--api-key", "KEY", "Require this key (default: PESTLE_API_KEY, else none)",
               [&access](const std::string& key) {
                 // Most likely a variable that was not set, and that must not leave the server open.
                 if (key.empty()) reject_argument("--api-key takes a key that is not empty");
                 access.api_key = key;
               });
  options.list("--served-model-name", "NAME", serve.names, "Once for each model (default: MODEL as typed)");
  options.list("--allow-origin", "URL", access.origins,
               "Let this site's pages call, or any with *; may be repeated");
  options.list("--allow-host", "NAME", access.hosts, "Accept this Host header on loopback; may be repeated");
  options.flag("--allow-token-ids", serve.allow_token_ids,
               "Let /v1/embeddings take token ids as well as text");
  declare_limits(options, serve);
  options.generating(serve.load);
  options->footer(
      "Examples:\n"
      "  pestle serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  pestle serve ./my-model --served-model-name mine --host 0.0.0.0 --api-key \"$KEY\"");
}

void declare(Options options, BenchCommand& bench) {
  BenchmarkOptions& benchmark = bench.benchmark;
  benchmark.cancel = &interrupt_flag();
  const auto count = [&](const std::string& names, int& target, std::string_view help, int least) {
    options.number(names, target, fmt::format("{} (default: {})", help, target), least);
  };
  CLI::Option* model = options.model(bench.model);
  count("-p,--prompt-tokens", benchmark.prompt_tokens, "Tokens to prefill; 0 skips that", 0);
  count("-n,--new-tokens", benchmark.new_tokens, "Tokens to decode; 0 skips that", 0);
  count("--depth", benchmark.depth, "Tokens already cached when timing starts", 0);
  count("--streams", benchmark.streams, "Sequences that run together", 1);
  count("-r,--repetitions", benchmark.repetitions, "Timed runs to take the median of", 1);
  options.flag("--bandwidth", bench.bandwidth, "Compare decoding with this machine's read bandwidth");
  CLI::Option* kernel =
      options.text("--kernel", "limits|gemm", bench.kernel, "Measure this instead of a model");
  options
      .number("--size", bench.size, "The matrices' edge for gemm; the bytes to read for limits",
              std::int64_t{1})
      ->needs(kernel);
  options.json(bench.json);
  options.loading(bench.load);
  kernel->excludes(model, "--prompt-tokens", "--new-tokens", "--depth", "--streams", "--bandwidth", "--quant",
                   "--kv", "--context", "--lora", "--chat-template", "--batch-tokens");
  options->footer(
      "Examples:\n"
      "  pestle bench gpt2 -p 512 -n 128 --bandwidth\n"
      "  pestle bench --kernel gemm --size 4096");
}

void declare(Options options, PullCommand& pull) {
  options.model(pull.model);
  options.json(pull.json);
  options->footer("Honours HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.");
}

void declare(Options options, InspectCommand& inspect) {
  options.model(inspect.model);
  options.json(inspect.json);
  options.loading(inspect.load);
}

void declare(Options options, CacheCommand& cache) { options.json(cache.json); }

struct CompletionCommand : HelpCommand {};

void declare(Options options, CompletionCommand& completion) {
  options
      .each("SHELL", "bash|zsh|fish", "The shell that will read the script",
            [&completion](const std::string& shell) { completion.text = completion_script(shell); })
      ->required();
  options->footer(
      "Add one of these to the shell's start-up file:\n"
      "  source <(pestle completion bash)\n"
      "  source <(pestle completion zsh)\n"
      "  pestle completion fish | source");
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
    add(app_, "serve", serve_, "Serve models over OpenAI's HTTP API, with a chat page");
    add(app_, "bench", bench_, "Measure a model's speed, or this machine's limits");
    add(app_, "pull", pull_, "Download or update a model, and print its folder");
    add(app_, "inspect", inspect_, "Say whether a model is supported, and how much memory it needs");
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
      reject_argument("unexpected \"{}\"; see '{} --help'", first_unexpected(), command_path());
    } catch (const CLI::ParseError& error) {
      reject_argument("{}; see '{} --help'", error.what(), command_path());
    }
    if (!chosen_) reject_argument("a command is needed\n\n{}", app_.help());
    return *std::move(chosen_);
  }

 private:
  template <class T>
  void add(CLI::App& parent, const std::string& name, T& command, const std::string& summary) {
    CLI::App* app = parent.add_subcommand(name, summary);
    declare(Options(app), command);
    app->callback([this, &command] { chosen_ = command; });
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
  ServeCommand serve_;
  BenchCommand bench_;
  PullCommand pull_;
  InspectCommand inspect_;
  CacheCommand list_;
  CacheCommand clear_{.clear = true};
  CompletionCommand completion_;
  std::optional<Command> chosen_;
};

}  // namespace

Command parse_arguments(int argc, const char* const* argv) {
  if (argc > 1 && std::string_view(argv[1]) == "__complete")
    return HelpCommand{complete(Grammar().syntax(), std::vector<std::string>(argv + 2, argv + argc))};
  return Grammar().parse(argc, argv);
}

void execute(const HelpCommand& command) { print(command.text); }

}  // namespace pestle::cli
