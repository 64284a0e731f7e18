#pragma once

#include <memory>

#include "server/protocols/answer.hpp"
#include "server/protocols/chat.hpp"

namespace pestle::server::anthropic {

Chat read_chat(const Field& body, const ServedModel& served);
std::unique_ptr<AnswerWriter> make_writer(const Outlet& outlet);

}  // namespace pestle::server::anthropic
