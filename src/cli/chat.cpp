#include "cli/chat.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.hpp"
#include "base/nearest_name.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "cli/line_editor.hpp"
#include "cli/reply.hpp"

namespace pestle::cli {
namespace {

constexpr std::string_view chat_help =
    "/clear     forget the conversation\n"
    "/exit      leave, as Ctrl-D does\n"
    "/help      show this\n"
    "Ctrl-C     end the reply, or discard what is typed\n"
    "Alt-Enter  start a new line; pasted lines stay one message";

class Conversation {
 public:
  Conversation(Model& model, const RunCommand& command)
      : model_(model), command_(command), unsent_(command.generate.pictures) {}

  void clear() { turns_.clear(); }

  /// A turn that fails, or is interrupted before any reply, leaves the conversation as it was.
  void answer(const std::string& question) {
    std::size_t dropped = 0;
    ChatPrompt prompt = encode(dropped, question);
    if (prompt.ids.size() > prompt_limit()) {
      // A drop makes the whole prompt run again, so it makes room for several turns.
      while (dropped < turns_.size() && prompt.ids.size() > prompt_limit() * 3 / 4)
        prompt = encode(++dropped, question);
    }
    if (dropped > 0 && std::ssize(prompt.ids) <= model_.info().usable_context) {
      note(fmt::format("dropped the oldest {} to fit the context of {} tokens",
                       dropped == 1 ? "turn" : fmt::format("{} turns", dropped),
                       model_.info().usable_context));
    }
    GenerateOptions options = command_.generate;
    options.pictures = std::move(prompt.pictures);
    Completion reply = stream_reply(model_, prompt.ids, options);
    if (reply.finish_reason == FinishReason::cancelled && reply.text.empty()) return;
    last_reply_ = reply;
    turns_.erase(turns_.begin(), turns_.begin() + static_cast<std::ptrdiff_t>(dropped));
    turns_.push_back(
        {.question = question, .pictures = std::exchange(unsent_, {}), .reply = std::move(reply.text)});
  }

  const Completion& last_reply() const { return last_reply_; }

 private:
  struct Turn {
    std::string question;
    std::vector<PictureFile> pictures;
    std::string reply;
  };

  /// The longest prompt that leaves room for a reply.
  std::size_t prompt_limit() const {
    const int context = model_.info().usable_context;
    return context - std::min(command_.generate.max_tokens.value_or(context / 4), context / 2);
  }

  ChatPrompt encode(std::size_t first_turn, const std::string& question) const {
    std::vector<Message> messages = opening_messages(command_);
    for (const Turn& turn : std::span(turns_).subspan(first_turn)) {
      messages.push_back({.role = "user", .content = turn.question, .pictures = turn.pictures});
      messages.push_back({.role = "assistant", .content = turn.reply});
    }
    messages.push_back({.role = "user", .content = question, .pictures = unsent_});
    return model_.tokenizer().chat_prompt(messages, command_.chat);
  }

  Model& model_;
  const RunCommand& command_;
  std::vector<PictureFile> unsent_;  ///< They go with the first message.
  std::vector<Turn> turns_;
  Completion last_reply_;
};

/// The `/word` that is the whole of `line`, or nothing: "/usr/bin is what?" is a message.
std::string_view slash_command(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(' ') + 1);
  const bool is_word = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) == std::string_view::npos;
  return line.starts_with('/') && is_word ? line : "";
}

std::string describe_unknown(std::string_view word) {
  static constexpr std::array<std::string_view, 3> commands = {"/clear", "/exit", "/help"};
  const std::optional<std::string_view> meant = nearest_name(word, commands);
  return meant ? fmt::format("there is no {}; did you mean {}?", word, *meant)
               : fmt::format("there is no {}; /help lists commands", word);
}

}  // namespace

void chat(Model& model, const RunCommand& command) {
  if (!model.tokenizer().has_chat_template()) {
    fail("{} has no chat template, so it cannot chat; give it a prompt to continue, or use --chat-template",
         command.model);
  }
  command.load.observer.throw_if_cancelled();
  Conversation conversation(model, command);
  LineEditor editor;
  note(fmt::format("Chatting with {}. /help lists commands; Ctrl-D leaves.", command.model));
  while (const std::optional<std::string> line = editor.read()) {
    const std::string_view word = slash_command(*line);
    if (word == "/exit") break;
    if (word == "/clear") {
      conversation.clear();
      note("the conversation is cleared");
    } else if (!word.empty()) {
      note(word == "/help" ? std::string(chat_help) : describe_unknown(word));
    } else if (!line->empty()) {
      try {
        conversation.answer(*line);
      } catch (const Error& error) {
        // A bad option would fail every turn.
        if (error.kind() == Error::Kind::invalid_argument) throw;
        report_error(error.what());
      }
      clear_interrupt();
    }
  }
  suggest_quantizing(model, command, conversation.last_reply());
}

}  // namespace pestle::cli
