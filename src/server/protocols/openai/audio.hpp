// OpenAI's routes from speech to text.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server::openai {

void transcribe(const Call& call);
void translate(const Call& call);

}  // namespace pestle::server::openai
