#include "text/jinja/template.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "text/jinja/characters.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/parser.hpp"

namespace pestle::jinja {
namespace {

/// Jinja reads every line end as `\n`, and drops one at the very end.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  plain.reserve(source.size());
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source[i] == '\r' && source.substr(i).starts_with("\r\n")) continue;
    plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

std::uint64_t steps_for(const Value& input);

std::uint64_t steps_for(const Dict& input) {
  std::uint64_t steps = 0;
  for (const Dict::Entry& entry : input.entries()) steps += steps_for(entry.value);
  return steps;
}

std::uint64_t steps_for(const Value& input) {
  std::uint64_t steps = limits::steps_per_input_value;
  if (input.is_string()) steps += input.bytes().size() * limits::steps_per_input_byte;
  if (input.is_dict()) steps += steps_for(input.as_dict());
  if (input.is_list()) {
    for (const Value& item : input.as_list().items()) steps += steps_for(item);
  }
  return steps;
}

}  // namespace

Output render(std::string_view source, std::string_view name, const Dict& variables) {
  if (source.size() > limits::source_bytes) {
    fail("{}: a template may have {} bytes, but this has {}", name, limits::source_bytes, source.size());
  }
  const std::string plain = with_plain_line_ends(source);
  std::size_t error_offset = 0;
  try {
    const Program program = parse(plain, error_offset);
    Budget budget(std::min(limits::base_steps + steps_for(variables), limits::most_steps));
    const Text text = Interpreter(program, variables, error_offset).run();
    return {std::string(text.bytes()), {text.marks().begin(), text.marks().end()}};
  } catch (const Error& error) {
    const std::string_view before = std::string_view(plain).substr(0, error_offset);
    fail("{}: line {}, column {}: {}", name, std::ranges::count(before, '\n') + 1,
         count_characters(before.substr(before.rfind('\n') + 1)) + 1, error.what());
  }
}

}  // namespace pestle::jinja
