// Streams a model's answer to one question: example_chat MODEL QUESTION
#include <iostream>
#include <pestle/pestle.hpp>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example_chat MODEL QUESTION\n";
    return 2;
  }
  try {
    pestle::Model model = pestle::Model::load(argv[1]);
    const std::vector<pestle::Message> messages{{"user", argv[2]}};
    model.chat(messages, {.max_tokens = 64},
               [](std::string_view piece) { std::cout << piece << std::flush; });
    std::cout << '\n';
  } catch (const pestle::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
