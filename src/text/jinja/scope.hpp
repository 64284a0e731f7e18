#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "text/jinja/syntax.hpp"

namespace pestle::jinja {

/// The variables of a template, a macro call or one turn of a loop. `set` never reaches an outer scope.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const Value* find(Symbol symbol) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const std::size_t index = scope->index_of(symbol); index < scope->variables_.size()) {
        return &scope->variables_[index].second;
      }
    }
    return nullptr;
  }

  void set(Symbol symbol, Value value) {
    const std::size_t index = index_of(symbol);
    if (index == variables_.size()) variables_.emplace_back(symbol, Value());
    variables_[index].second = std::move(value);
  }

  /// For a macro, which is stored in the scope that it reads and so must not own it.
  std::weak_ptr<const Scope> watch() {
    if (!self_) self_ = {this, [](const Scope*) {}};
    return self_;
  }

 private:
  std::size_t index_of(Symbol symbol) const {
    constexpr std::size_t comparisons_per_step = 64;
    std::size_t index = 0;
    while (index < variables_.size() && variables_[index].first != symbol) ++index;
    if (index > comparisons_per_step) spend(index / comparisons_per_step);
    return index;
  }

  const Scope* outer_;
  std::vector<std::pair<Symbol, Value>> variables_;
  std::shared_ptr<const Scope> self_;
};

}  // namespace pestle::jinja
