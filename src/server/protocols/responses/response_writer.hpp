#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/protocols/answer.hpp"
#include "server/protocols/responses/tools.hpp"

namespace pestle::server::responses {

/// What the answer needs to know of its request.
struct Asked {
  JsonFields settings;  ///< Every response object repeats them.
  ToolIdentities tools;
  std::optional<std::vector<text::Turn>> stored_input;  ///< Set if the response is to be stored.
};

std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet, Asked asked);

}  // namespace pestle::server::responses
