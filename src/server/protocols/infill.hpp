// Filling in the middle of a text.
#pragma once

#include "server/protocols/call.hpp"
#include "text/infill.hpp"

namespace pestle::server {

/// llama.cpp's `/infill`.
void infill(const Call& call);

/// Adds a prompt to the request, and the tokens that end its reply. `param` is the field to blame.
void add_infill(Request& request, const text::Infill& infill, const ServedModel& served,
                const std::string& param);

}  // namespace pestle::server
