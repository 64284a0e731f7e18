#pragma once

#include "server/protocols/chat.hpp"
#include "server/protocols/encoding.hpp"
#include "server/protocols/order.hpp"

namespace pestle::server {

Order read_completion_order(const Field& body, const ServedModel& served);
Order read_chat_order(const Field& body, const ServedModel& served);
EncoderOrder read_embedding_order(const Field& body, const ServedModel& served);
EncoderOrder read_classify_order(const Field& body, const ServedModel& served);
EncoderOrder read_rerank_order(const Field& body, const ServedModel& served);

/// All that the first two have in common.
Order read_shared_options(const Field& body, const ServedModel& served);
/// The messages and the tools.
Chat read_chat(const Field& body, const ServedModel& served);
/// Tools in OpenAI's form.
void read_function_tools(const Field& list, Chat& chat);

}  // namespace pestle::server
