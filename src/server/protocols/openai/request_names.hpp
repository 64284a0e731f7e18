// Checks every name in the body of each route, those of its nested objects too. See `FieldNames::check`.
#pragma once

#include "server/protocols/field.hpp"

namespace pestle::server {

void check_chat_names(const Field& body);
void check_completion_names(const Field& body);
void check_infill_names(const Field& body);
void check_embedding_names(const Field& body);
void check_classify_names(const Field& body);
void check_rerank_names(const Field& body);
/// For a text. A conversation has the names of a chat.
void check_tokenize_names(const Field& body);
void check_detokenize_names(const Field& body);
void check_tokenizer_info_names(const Field& body);

}  // namespace pestle::server
