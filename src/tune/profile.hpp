// Where a step's time goes, and how near each operation comes to what the machine can do.
#pragma once

#include <string>
#include <vector>

#include "compiler/arena.hpp"
#include "tune/work.hpp"

namespace pestle::tune {

/// The machine's measured rates, each second.
struct Roofline {
  Work rates;
  /// What `byte_operations` are. A GPU's matrix units take every product of a model, and take it in fp16.
  const char* narrow_type = "int8";

  double memory_seconds(const Work& work) const { return work.bytes / rates.bytes; }
  double arithmetic_seconds(const Work& work) const {
    return work.float_operations / rates.float_operations + work.byte_operations / rates.byte_operations;
  }
  bool is_memory_bound(const Work& work) const { return memory_seconds(work) >= arithmetic_seconds(work); }
  std::string_view bound_of(const Work& work) const {
    return is_memory_bound(work) ? "memory" : "arithmetic";
  }
  double least_seconds(const Work& work) const {
    return is_memory_bound(work) ? memory_seconds(work) : arithmetic_seconds(work);
  }
};

/// One kernel, or all those that are alike.
struct Timing {
  std::string name;
  std::string shape;
  Work work;
  double seconds = 0;
  int calls = 1;
};

/// One kind of step.
struct Phase {
  std::string name;
  std::int64_t tokens = 0;  ///< 0 for an array program.
  std::int64_t depth = 0;   ///< Tokens that were cached before it.
  Roofline roofline;
  std::vector<Timing> kernels;  ///< In the plan's order.
  device::CopyTimes copies;     ///< To and from a device with memory of its own.

  double seconds() const;
  /// Slowest first.
  std::vector<Timing> operations() const;
  double percent_of_roofline(const Timing& timing) const;
  /// Its tokens and its time, and the machine's limits: a sentence each.
  std::string summary() const;
  std::string limits() const;
};

struct Profile {
  std::string model;
  std::string isa;
  int threads = 0;
  std::vector<Phase> phases;
  /// Of each kernel's result.
  std::vector<compiler::Lifetime> lifetimes;
  compiler::ArenaLayout arena;
};

std::string as_table(const Profile& profile);
/// One object, on one line.
std::string as_json(const Profile& profile);
/// Chrome's trace events, which Perfetto opens.
std::string as_trace(const Profile& profile);
/// One page that loads nothing else, with the roofline plots and the arena's map.
std::string as_html(const Profile& profile);

}  // namespace pestle::tune
