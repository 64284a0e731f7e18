#include "text/jinja/objects.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace pestle::jinja {
namespace {

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

}  // namespace

void Arguments::bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail("expected at most {} arguments, found {}", parameters.size(), positional.size());
  }
  std::ranges::copy(positional.items(), values.begin());
  const std::span<const Parameter> rest = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named.entries()) {
    if (std::ranges::find(rest, entry.key.bytes(), &Parameter::name) == rest.end()) {
      fail("unexpected argument '{}'", entry.key.bytes());
    }
  }
  for (std::size_t i = positional.size(); i < parameters.size(); ++i) {
    const Value* given = named.entries().empty() ? nullptr : named.find(parameters[i].name);
    if (given == nullptr && parameters[i].required) fail("missing argument '{}'", parameters[i].name);
    values[i] = given != nullptr ? *given : parameters[i].fallback;
  }
}

Value make_function(std::function<Value(const Arguments&)> body, int held_nesting) {
  return Value::object(std::make_shared<Function>(std::move(body)), held_nesting);
}

Value Namespace::attribute(const Value& name) {
  const Value* found = attributes_.find(name);
  return found != nullptr ? *found : Value::undefined(name);
}

void Namespace::set(const Value& name, Value value) {
  if (name.is_string() && name.bytes().starts_with('_')) {
    fail("a namespace's attribute cannot start with an underscore, as '{}' does", name.bytes());
  }
  attributes_.set(name, std::move(value));
}

}  // namespace pestle::jinja
