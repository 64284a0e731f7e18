#include <chrono>
#include <nlohmann/json.hpp>

#include "api/picture_prompts.hpp"
#include "api/states.hpp"
#include "base/byte_count.hpp"
#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/chat.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/json_output.hpp"
#include "cli/reply.hpp"
#include "formats/json.hpp"
#include "requests/fitting_prompt.hpp"
#include "text/grammar/grammar.hpp"

namespace pestle::cli {
namespace {

constexpr std::size_t max_schema_bytes = std::size_t{16} << 20;
constexpr std::size_t max_prompt_file_bytes = std::size_t{256} << 20;
/// No context holds more, and rendering a prompt copies it several times.
constexpr std::size_t max_prompt_bytes = std::size_t{64} << 20;

std::string prompt_source(const RunCommand& command) { return command.prompt_file.value_or("-"); }

/// Nothing, if the user is at a terminal and wants a chat.
std::optional<std::string> read_prompt(const RunCommand& command) {
  if (command.prompt) {
    utf8::require_valid(*command.prompt, "PROMPT");
    return command.prompt;
  }
  if (command.prompt_file || !input_is_terminal()) {
    if ((command.schema_file == "-" || command.grammar_file == "-") && prompt_source(command) == "-") {
      reject_argument("standard input cannot give both the prompt and {}",
                      command.schema_file ? "--json-schema" : "--grammar");
    }
    return read_input(prompt_source(command), max_prompt_file_bytes);
  }
  if (command.raw || command.json) {
    reject_argument("{} needs a prompt: give it as an argument, with --prompt-file or through a pipe",
                    command.raw ? "--raw" : "--json");
  }
  return std::nullopt;
}

/// Checked here, so that an error names the file and comes before any download.
void read_constraint(RunCommand& command) {
  GenerateOptions& options = command.generate;
  text::GrammarBudget budget;
  if (options.regex) text::Grammar::regex(*options.regex, "--regex", budget);
  try {
    if (const std::optional<std::string>& file = command.schema_file) {
      options.json_schema = read_json_input(*file, max_schema_bytes);
      text::Grammar::json(parse_json(*options.json_schema, input_name(*file)), input_name(*file), budget);
    } else if (command.grammar_file) {
      options.grammar = read_input(*command.grammar_file, max_schema_bytes);
      text::Grammar::gbnf(*options.grammar, input_name(*command.grammar_file), budget);
    }
  } catch (const Error& error) {
    fail("{}", error.what());  // A bad file, not bad usage.
  }
}

std::vector<TokenId> encode_prompt(const Tokenizer& tokenizer, const std::string& prompt,
                                   const RunCommand& command, std::size_t max_tokens) {
  if (command.raw || !tokenizer.has_chat_template()) {
    if (command.system) {
      fail("{} has no chat template for --system to go in; give one with --chat-template", command.model);
    }
    if (command.generate.pictures.empty()) return tokenizer.encode(prompt, true, max_tokens);
    return tokenizer.picture_prompt(prompt, command.generate.pictures, max_tokens).ids;
  }
  std::vector<Message> messages = opening_messages(command);
  messages.push_back({.role = "user", .content = prompt, .pictures = command.generate.pictures});
  ChatOptions options = command.chat;
  options.max_tokens = max_tokens;
  return tokenizer.chat_prompt(messages, options).ids;
}

/// The error for a prompt that is too long names where it was read from.
std::vector<TokenId> prompt_ids(const Model& model, const std::string& prompt, const RunCommand& command) {
  const std::string origin = command.prompt ? "" : input_name(prompt_source(command)) + ": ";
  if (prompt.size() > max_prompt_bytes) {
    fail("{}the prompt has {}, but the context holds {} tokens", origin, format_bytes(prompt.size()),
         model.info().context);
  }
  try {
    return fitting_prompt(model.info().context, [&](std::size_t most) {
      return encode_prompt(model.tokenizer(), prompt, command, most);
    });
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::context_overflow) throw;
    throw Error(origin + error.what(), error.kind());
  }
}

/// Before a chat begins. A file that the model cannot take is a bad file, not bad usage.
void require_fit_pictures(const Model& model, const RunCommand& command) try {
  for (const PictureFile& file : command.generate.pictures) describe_picture(model.tokenizer().state(), file);
} catch (const Error& error) {
  fail("{}", error.what());
}

const char* name_of(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop: return "stop";
    case FinishReason::length: return "length";
    case FinishReason::cancelled: break;
  }
  return "cancelled";
}

void print_as_json(const Completion& reply, double load_seconds) {
  const Phase prompt = prompt_phase(reply);
  const Phase decode = decode_phase(reply);
  print_json({
      {"text", reply.text},
      {"prompt_ids", reply.prompt_ids},
      {"ids", reply.ids},
      {"finish_reason", name_of(reply.finish_reason)},
      {"seed", reply.seed},
      {"timings", JsonText::object({
                      {"load_seconds", load_seconds},
                      {"prompt_tokens", prompt.tokens},
                      {"prompt_seconds", prompt.seconds},
                      {"prompt_tok_s", prompt.tokens_per_second()},
                      {"decode_tokens", decode.tokens},
                      {"decode_seconds", decode.seconds},
                      {"decode_tok_s", decode.tokens_per_second()},
                      {"drafted_tokens", reply.drafted_tokens},
                      {"accepted_tokens", reply.accepted_tokens},
                  })},
  });
}

}  // namespace

void execute(const RunCommand& given) {
  RunCommand command = given;
  read_constraint(command);
  if (command.system) utf8::require_valid(*command.system, "--system");
  for (const std::string& file : command.image_files)
    command.generate.pictures.push_back(PictureFile::read(file));
  const std::optional<std::string> prompt = read_prompt(command);

  const auto start = std::chrono::steady_clock::now();
  Model model = load_model(command.model, command.load);
  const std::chrono::duration<double> load_time = std::chrono::steady_clock::now() - start;
  if (model.info().family == "whisper")
    fail("{}: this model takes speech, not text; use `pestle transcribe`", command.model);

  require_fit_pictures(model, command);
  if (!prompt) {
    chat(model, command);
    return;
  }
  const std::vector<TokenId> ids = prompt_ids(model, *prompt, command);
  if (command.json) {
    print_as_json(model.generate(ids, command.generate), load_time.count());
  } else {
    suggest_quantizing(model, command, stream_reply(model, ids, command.generate));
  }
}

}  // namespace pestle::cli
