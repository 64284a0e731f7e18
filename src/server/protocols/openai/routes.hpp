// OpenAI's completions, embeddings and models, and reranking and classifying.
#pragma once

#include "server/protocols/call.hpp"

namespace pestle::server::openai {

void chat(const Call& call);
void complete(const Call& call);
void embed(const Call& call);
void classify(const Call& call);
void rerank(const Call& call);
void list_models(const Call& call);
void show_model(const Call& call);

}  // namespace pestle::server::openai
