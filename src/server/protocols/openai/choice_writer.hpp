// OpenAI's answers with a list of choices.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "server/protocols/answer.hpp"

namespace pestle::server {

class ChoiceWriter : public AnswerWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  ChoiceWriter(const Outlet& outlet, const Names& names);

  void add(Update update, const Usage& usage) final;
  void end(const Usage& usage) final;

 private:
  /// Adds what the route reports once for all choices, to the whole answer or to the first chunk.
  virtual void describe_prompt(JsonFields& /*fields*/) const {}
  /// `reply` is all of one reply's updates, joined.
  virtual JsonText whole(const Update& reply) = 0;
  /// The choice of each chunk that `update` makes, which may be none.
  virtual std::vector<JsonText> pieces(const Update& update) = 0;

  JsonFields envelope(const std::vector<JsonText>& choices);

  const JsonFields heading_;
  bool prompt_described_ = false;
  std::vector<Update> gathered_;
};

std::unique_ptr<AnswerWriter> make_chat_writer(const Outlet& outlet);
std::unique_ptr<AnswerWriter> make_completion_writer(const Outlet& outlet);

}  // namespace pestle::server
