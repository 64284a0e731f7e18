// Sample conversations, which show what a chat template does.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.hpp"

namespace pestle::text {

enum class IdStyle : std::uint8_t {
  any,
  nine_characters,  ///< Mistral's templates refuse others.
  named,            ///< `functions.NAME:0`. Kimi's templates write that in place of the name.
};

/// How a template takes the calls of earlier turns.
struct CallInput {
  bool quoted_arguments = false;  ///< As JSON text, not as an object.
  IdStyle ids = IdStyle::nine_characters;
  bool needs_thought = false;  ///< Every reply must have the field, if only empty.
};

/// The id of a conversation's call with that number, counting from 0.
std::string call_id(IdStyle style, std::string_view name, int number);

namespace probe {

// Words that no template has.
inline constexpr std::string_view question = "probe_question";
inline constexpr std::string_view rule = "probe_rule";
inline constexpr std::string_view text = "probe_text";
inline constexpr std::string_view thought = "probe_thought";
inline constexpr std::string_view result = "probe_result";
inline constexpr std::string_view first_name = "probe_call";
inline constexpr std::string_view second_name = "probe_next";
/// Their keys are in alphabetical order, since some templates sort them.
inline constexpr std::string_view arguments =
    R"({"probe_a": "probe_value", "probe_b": 271828, "probe_c": "probe_final"})";

Json said(std::string_view role, const Json& content);
inline Json asked() { return said("user", question); }
Json tools();
/// An assistant's turn, with up to two calls. Empty texts are left out.
Json reply(const CallInput& input, int calls, std::string_view its_text = {},
           std::string_view its_thought = {});
Json result_of(const CallInput& input, int call);

/// Makes the prompt for a request body, or throws `Error`.
using Render = std::function<std::string(const std::string&)>;

/// The prompt; empty if the template refuses, since what it refuses it does not know. `request` has the other
/// fields.
std::string prompt(const Render& render, const std::vector<Json>& messages, Json request = Json::object());

}  // namespace probe

inline bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace pestle::text
