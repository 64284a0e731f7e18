// OpenAI's Responses API.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server::responses {

void create(const Call& call);
void count_tokens(const Call& call);
void retrieve(const Call& call);
void remove(const Call& call);

}  // namespace pestle::server::responses
