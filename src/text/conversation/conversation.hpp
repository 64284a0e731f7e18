// A conversation, whichever protocol it came in. A template's dialect decides how it is shown to the model.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/json.hpp"
#include "pestle/tokenizer.hpp"

namespace pestle::text {

struct TextPart {
  std::string text;
  bool is_markup = false;  ///< Pestle wrote it, so its tags are the model's own tokens.
};

struct ThinkingPart {
  std::string text;
};

struct CallPart {
  std::string id;  ///< May be empty.
  std::string name;
  Json arguments;  ///< An object, or text that should hold one.
  Json other_fields = Json::object();
};

/// In a tool's turn, which call its text answers. Either may be empty.
struct ResultPart {
  std::string id;
  std::string name;
};

struct PicturePart {
  PictureFile file;  ///< Its name is its path in the request.
  std::string type;  ///< What the protocol calls such a part, for errors.
  /// Why it has no bytes. That matters only once it is known that the model takes pictures.
  std::string fault;
};

/// Stands in a tool's result for what the model cannot take. An agent cannot take a result back, so refusing
/// it would refuse all its later turns.
inline constexpr std::string_view unshown_part =
    "[This part of the result is not text, and cannot be shown.]";

using Part = std::variant<TextPart, ThinkingPart, CallPart, ResultPart, PicturePart>;

struct Turn {
  std::string role;  ///< `system`, `developer`, `user`, `assistant` or `tool`.
  std::vector<Part> parts;
  Json other_fields = Json::object();  ///< The template sees them as they are.
  /// Where the request has a result's id, for errors.
  std::string id_path;

  template <class Kind>
  std::vector<Kind*> all() {
    std::vector<Kind*> found;
    for (Part& part : parts) {
      if (Kind* own = std::get_if<Kind>(&part)) found.push_back(own);
    }
    return found;
  }
};

enum class Effort : std::uint8_t { none, minimal, low, medium, high };

/// By OpenAI's names. Those above `high` are that too.
std::optional<Effort> effort_named(std::string_view name);

struct Conversation {
  std::vector<Turn> turns;
  Json tools = Json::array();  ///< In the form that templates take, which is OpenAI's.
  /// More for the template, as in a chat request: `documents`, `chat_template_kwargs` and the like.
  Json settings = Json::object();
  bool continues = false;  ///< The last turn is the start of the reply.
  std::optional<bool> think;
  std::optional<Effort> effort;

  /// Whether the model is to think, if the conversation says.
  std::optional<bool> thinks() const { return think || !effort ? think : effort != Effort::none; }
};

}  // namespace pestle::text
