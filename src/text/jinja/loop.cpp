#include "text/jinja/loop.hpp"

#include "base/error.hpp"

namespace pestle::jinja {

Loop::Loop(const Value& iterable, std::size_t depth, Hooks hooks, NamespacePool& namespaces)
    : items_(iterable),
      nesting_(iterable.nesting() + 1),
      depth_(depth),
      hooks_(std::move(hooks)),
      filtered_(hooks_.accepts != nullptr),
      namespaces_(namespaces) {}

const Value* Loop::item(std::size_t index) {
  if (!filtered_) return index < items_.size() ? &items_[index] : nullptr;
  while (index >= accepted_.size() && examined_ < items_.size() && hooks_.accepts) {
    const Value& candidate = items_[examined_++];
    if (hooks_.accepts(candidate)) accepted_.push_back(&candidate);
  }
  return index < accepted_.size() ? accepted_[index] : nullptr;
}

std::size_t Loop::length() {
  item(items_.size());
  return filtered_ ? accepted_.size() : items_.size();
}

const Value* Loop::advance() {
  spend(1);
  const Value* next = item(number_);
  if (next != nullptr) ++number_;
  return next;
}

void Loop::finish() { hooks_ = {}; }

bool Loop::changed(const Arguments& arguments) {
  if (last_seen_ == nullptr) last_seen_ = &namespaces_.make();
  const Value seen = Value::list(List(arguments.positional.items()));
  const bool differs = !equal(seen, last_seen_->attribute(Value::none()));
  last_seen_->set(Value::none(), seen);
  return differs;
}

Value Loop::attribute(const Value& name) {
  const std::string_view key = name.bytes();
  if (key == "index") return Value::integer(number_);
  if (key == "index0") return Value::integer(number_ - 1);
  if (key == "first") return Value::boolean(number_ == 1);
  if (key == "last") return Value::boolean(item(number_) == nullptr);
  if (key == "length") return Value::integer(length());
  if (key == "revindex") return Value::integer(length() - number_ + 1);
  if (key == "revindex0") return Value::integer(length() - number_);
  if (key == "depth") return Value::integer(depth_ + 1);
  if (key == "depth0") return Value::integer(depth_);
  if (key == "previtem" && number_ > 1) return *item(number_ - 2);
  if (key == "nextitem" && item(number_) != nullptr) return *item(number_);
  if (key != "cycle" && key != "changed") return Value::undefined(name);
  return make_function(
      [loop = shared_from_this(), cycles = key == "cycle"](const Arguments& arguments) {
        if (!cycles) return Value::boolean(loop->changed(arguments));
        if (arguments.positional.empty()) fail("loop.cycle needs items to cycle through");
        return arguments.positional[(loop->number_ - 1) % arguments.positional.size()];
      },
      nesting_);
}

Value Loop::call(const Arguments& arguments) {
  if (!hooks_.recurse) fail("only a running loop that is marked 'recursive' can be called");
  return hooks_.recurse(arguments.bind({"iterable"})[0]);
}

}  // namespace pestle::jinja
