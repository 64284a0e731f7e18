// The file of `pestle serve --config`. Its keys are the flags' names, and go through the flags' own code.
#pragma once

#include <vector>

#include "cli/commands.hpp"

namespace pestle::cli {

/// Sets the server-wide flags that the command line has not given, and returns the file's models.
std::vector<ModelToServe> read_serve_config(ServeCommand& command, const FlagNames& given);

}  // namespace pestle::cli
