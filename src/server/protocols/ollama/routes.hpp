// Ollama's API, but for the routes that change the models on disk.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server::ollama {

void chat(const Call& call);
void generate(const Call& call);
void embed(const Call& call);
void embed_one(const Call& call);
void list_models(const Call& call);
void list_loaded(const Call& call);
void show_model(const Call& call);
void version(const Call& call);

}  // namespace pestle::server::ollama
