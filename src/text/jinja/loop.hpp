// The state of a `for` loop, which its body sees as `loop`.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "text/jinja/access.hpp"
#include "text/jinja/objects.hpp"

namespace pestle::jinja {

// NOLINTNEXTLINE(misc-multiple-inheritance): its bound methods share ownership of it.
class Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  /// They refer to the statement in progress.
  struct Hooks {
    /// The `if` clause, if any. It is asked as late as possible, because the body may change its answer.
    std::function<bool(const Value&)> accepts;
    /// Renders a recursive loop over other items.
    std::function<Value(const Value&)> recurse;
  };

  Loop(const Value& iterable, std::size_t depth, Hooks hooks, NamespacePool& namespaces);

  /// The next item, or null at the end.
  const Value* advance();
  /// Drops the hooks, in case a namespace keeps this object beyond its statement.
  void finish();

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Value& name) override;
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  const Value* item(std::size_t index);
  std::size_t length();
  bool changed(const Arguments& arguments);

  Items items_;
  int nesting_;
  std::size_t depth_;
  Hooks hooks_;
  bool filtered_;
  std::size_t examined_ = 0;
  std::vector<const Value*> accepted_;
  std::size_t number_ = 0;  ///< Of the current item, from 1.
  NamespacePool& namespaces_;
  Namespace* last_seen_ = nullptr;  ///< What `changed` was last given, which may be this loop.
};

}  // namespace pestle::jinja
