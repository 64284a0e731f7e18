#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/json_output.hpp"
#include "cli/json_reader.hpp"
#include "cli/line_reader.hpp"
#include "formats/config.hpp"
#include "formats/model_folder.hpp"

namespace pestle::cli {
namespace {

constexpr std::size_t output_block_bytes = 1 << 16;
/// A chat template holds no longer a prompt.
constexpr std::size_t max_request_bytes = std::size_t{64} << 20;

/// A model pads its vocabulary with ids that have no text. One beyond those belongs to another model.
class IdDecoder {
 public:
  IdDecoder(const Tokenizer& tokenizer, const TokenizeCommand& command)
      : tokenizer_(tokenizer), keeps_special_tokens_(command.special_tokens) {
    if (!command.decode) return;
    const Config config = Config::read_if_present(
        find_model_folder(command.model, {.parts = ModelParts::tokenizer}, command.load.observer) /
        "config.json");
    vocabulary_ = config.get("text_config", config).find<std::int64_t>("vocab_size");
  }

  std::string decode(std::string_view json) {
    const std::vector<TokenId> ids = reader_.ids(json);
    for (const TokenId id : ids) {
      if (vocabulary_ && id >= *vocabulary_ && tokenizer_.token_bytes(id).empty())
        fail("id {} is outside the model's vocabulary of {}", id, *vocabulary_);
    }
    return tokenizer_.decode(ids, keeps_special_tokens_);
  }

 private:
  const Tokenizer& tokenizer_;
  bool keeps_special_tokens_;
  std::optional<std::int64_t> vocabulary_;
  JsonReader reader_;
};

void convert_lines(const Tokenizer& tokenizer, LineReader& lines, const TokenizeCommand& command) {
  JsonReader reader;
  IdDecoder decoder(tokenizer, command);
  std::string out;
  const auto convert = [&](const std::string& line) {
    try {
      if (command.decode) {
        append_json(out, decoder.decode(line));
      } else {
        append_json(out, tokenizer.encode(reader.text(line), command.special_tokens));
      }
    } catch (const Error& error) {
      fail("{}: {}", lines.place(), error.what());
    }
    out += '\n';
  };
  try {
    while (const std::optional<std::string> line = lines.next()) {
      if (!is_blank(*line)) convert(*line);
      if (out.size() >= output_block_bytes || !lines.is_ready()) print(std::exchange(out, {}));
    }
  } catch (const Error&) {
    print(out);
    throw;
  }
  print(out);
}

/// Only a terminal gets a newline, to keep the shell's prompt off the text.
void print_exactly(std::string_view text) {
  print(text);
  if (output_is_terminal() && !text.ends_with('\n')) print("\n");
}

void render_chat(const Tokenizer& tokenizer, std::string_view request, const TokenizeCommand& command) {
  const ChatPrompt prompt = tokenizer.chat_prompt_from_json(request, command.chat);
  if (command.json) {
    print_json({{"text", prompt.text}, {"ids", prompt.ids}});
  } else {
    print_exactly(prompt.text);
  }
}

void decode(const Tokenizer& tokenizer, std::string_view json, const std::string& origin,
            const TokenizeCommand& command) {
  IdDecoder decoder(tokenizer, command);
  std::string text;
  try {
    text = decoder.decode(json);
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
  if (command.json) {
    print_json({{"text", text}});
  } else {
    print_exactly(text);
  }
}

void encode(const Tokenizer& tokenizer, std::string_view text, const TokenizeCommand& command) {
  const JsonText ids = tokenizer.encode(text, command.special_tokens);
  if (command.json) {
    print_json({{"ids", ids}});
  } else {
    print(ids.text());
    print("\n");
  }
}

}  // namespace

void execute(const TokenizeCommand& command) {
  if (command.jsonl_file) {
    LineReader lines(*command.jsonl_file);
    const Tokenizer tokenizer = Tokenizer::load(command.model, command.load);
    const ExitOnInterrupt while_tokenizing;
    return convert_lines(tokenizer, lines, command);
  }
  const std::optional<std::string>& file = command.chat_file;
  if (!command.text && !file && input_is_terminal()) {
    reject_argument("there is no text: give it as an argument or through a pipe, or use --jsonl or --chat");
  }
  const std::string origin = command.text ? "TEXT" : input_name(file.value_or("-"));
  if (command.text) utf8::require_valid(*command.text, origin);
  const std::string input = command.text ? *command.text
                            : file       ? read_json_input(*file, max_request_bytes)
                                         : read_input("-");

  const Tokenizer tokenizer = Tokenizer::load(command.model, command.load);
  const ExitOnInterrupt while_tokenizing;
  if (command.chat_file) {
    render_chat(tokenizer, input, command);
  } else if (command.decode) {
    decode(tokenizer, input, origin, command);
  } else {
    encode(tokenizer, input, command);
  }
}

}  // namespace pestle::cli
