#pragma once

#include "cli/commands.hpp"

namespace pestle::cli {

/// Talks with the user at the terminal until they leave.
void chat(Model& model, const RunCommand& command);

}  // namespace pestle::cli
