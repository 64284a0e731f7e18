// Patterns over graphs: `op(Op::add, {op(Op::linear).as(a), any(b)})`.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/usage.hpp"

namespace pestle::compiler {

/// Names for the nodes that a pattern captures.
enum Capture : std::uint8_t { root, a, b, c, capture_count };

struct Match {
  const Usage& usage;
  std::array<ir::Value, capture_count> captured;

  const ir::Value& operator[](Capture name) const { return captured[name]; }
};

struct Pattern {
  using Condition = bool (*)(const ir::Value&, const Usage&);

  std::optional<ir::Op> op;
  /// Patterns for the first inputs. Addition and multiplication match in either order.
  std::vector<Pattern> inputs;
  std::vector<Condition> conditions;
  std::optional<Capture> capture;

  Pattern as(Capture name) const;
  Pattern where(Condition condition) const;
  /// Nothing else uses the node, so a rule may absorb it without repeating its work.
  Pattern used_once() const;

  bool matches(const ir::Value& node, Match& match) const;
};

Pattern op(ir::Op op, std::vector<Pattern> inputs = {});
Pattern any(std::optional<Capture> name = std::nullopt);

}  // namespace pestle::compiler
