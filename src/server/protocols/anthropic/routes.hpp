// Anthropic's Messages API.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server::anthropic {

void create(const Call& call);
void count_tokens(const Call& call);

}  // namespace pestle::server::anthropic
