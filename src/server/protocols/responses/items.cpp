#include "server/protocols/responses/items.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "server/protocols/answer.hpp"
#include "server/protocols/responses/store.hpp"
#include "server/protocols/responses/tools.hpp"
#include "text/conversation/picture_parts.hpp"

namespace pestle::server::responses {
namespace {

/// Each is looked up in the whole of its response.
constexpr std::size_t most_referenced_bytes = Store::most_bytes;

void add_content(const Field& content, text::Turn& turn) {
  if (content.is_string()) {
    turn.parts.emplace_back(text::TextPart{content.string()});
    return;
  }
  if (!content.is_array()) content.refuse_type("a string or an array of parts");
  for (const Field& part : content.items()) {
    const std::string& type = part["type"].string();
    if (type == "input_text" || type == "output_text" || type == "text" || type == "refusal") {
      turn.parts.emplace_back(text::TextPart{part[type == "refusal" ? "refusal" : "text"].string()});
    } else if (type == "input_image") {
      turn.parts.emplace_back(text::picture_from_url(part["image_url"].string_or(""), part.path(), type));
    } else if (type == "input_file") {
      add_media(part, turn);
    } else {
      refuse_part(part);
    }
  }
}

class ItemReader {
 public:
  explicit ItemReader(Chat& chat) : chat_(chat) {}

  void read(const Field& item) {
    const std::string type =
        item["type"].string_or(item["role"] || !item["id"] ? "message" : "item_reference");
    if (type == "message") {
      read_message(item);
    } else if (type == "function_call" || type == "custom_tool_call") {
      Json arguments = type == "function_call" ? Json(item["arguments"].string())
                                               : custom_arguments(item["input"].string());
      chat_.assistant_turn().parts.emplace_back(
          text::CallPart{item["call_id"].string(), function_name(item), std::move(arguments)});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add_content(item["output"], chat_.add_result(item["call_id"]));
    } else if (type == "reasoning") {
      read_reasoning(item);
    } else if (type == "item_reference") {
      read_reference(item["id"]);
    } else if (type != "additional_tools") {
      item["type"].refuse(fmt::format("is '{}', a kind of item that is not supported", type),
                          "unsupported_value");
    }
  }

 private:
  void read_message(const Field& item) {
    const std::string& role = item["role"].string();
    if (role != "user" && role != "assistant" && role != "system" && role != "developer")
      item["role"].refuse(fmt::format("must be system, developer, user or assistant, not '{}'", role));
    add_content(item["content"], role == "assistant" ? chat_.assistant_turn() : chat_.add_turn(role));
  }

  void read_reasoning(const Field& item) {
    const bool has_content = item["content"] && item["content"].size() > 0;
    for (const Field& part : item[has_content ? "content" : "summary"].items())
      chat_.assistant_turn().parts.emplace_back(text::ThinkingPart{part["text"].string()});
  }

  void read_reference(const Field& field) {
    const std::string& id = field.string();
    const auto response = Store::shared().find("resp_" + id.substr(id.find('_') + 1, id_symbols));
    if (!response) refuse_unstored(id, field.path());
    referenced_bytes_ += response->json.size();
    if (referenced_bytes_ > most_referenced_bytes)
      field.refuse("is one reference too many; send the items themselves");
    const std::vector<Field> output = Field::parse(response->json)["output"].items();
    const auto item = std::ranges::find(output, id, [](const Field& own) { return own["id"].string(); });
    if (item == output.end()) refuse_unstored(id, field.path());
    read(*item);
  }

  Chat& chat_;
  std::size_t referenced_bytes_ = 0;
};

}  // namespace

void read_input(const Field& body, Chat& chat) {
  ItemReader reader(chat);
  const Field previous = body["previous_response_id"];
  if (previous) {
    const auto response = Store::shared().find(previous.string());
    if (!response) refuse_unstored(previous.string(), previous.path());
    chat.conversation.turns = response->input;
    for (const Field& item : Field::parse(response->json)["output"].items()) reader.read(item);
  }
  const Field input = body["input"];
  if (input.is_string()) return add_content(input, chat.add_turn("user"));
  if (!input.is_array() && (input || (!previous && !body["instructions"])))
    input.refuse_type("a string or an array of items");
  for (const Field& item : input.items()) reader.read(item);
}

std::string item_id(std::string_view prefix, std::string_view response_id, std::size_t index) {
  return fmt::format("{}_{}_{}", prefix, response_id.substr(response_id.size() - id_symbols), index);
}

void refuse_unstored(std::string_view id, const std::string& param) {
  const bool is_previous = param == "previous_response_id";
  throw Refusal(is_previous ? 400 : 404,
                fmt::format("'{}' is not stored: the server keeps only its latest responses, until it stops, "
                            "and none that had store set to false",
                            id.substr(0, 2 * id_symbols)),
                is_previous ? "previous_response_not_found" : "not_found", param);
}

}  // namespace pestle::server::responses
