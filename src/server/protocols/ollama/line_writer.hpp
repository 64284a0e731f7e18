#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/protocols/answer.hpp"

namespace pestle::server::ollama {

/// Whether the text goes in a `message`, or in `response`.
enum class Shape : std::uint8_t { chat, generate };

std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet, Shape shape);

/// The answer to a request that only loads or unloads its model, which is the `reason`.
JsonFields empty_answer(const std::string& model, Shape shape, std::string_view reason);

}  // namespace pestle::server::ollama
