// vLLM's and llama.cpp's routes to a model's tokenizer.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server {

void tokenize(const Call& call);
void detokenize(const Call& call);
void tokenizer_info(const Call& call);

}  // namespace pestle::server
