#pragma once

// Exports the function `emulated_##name` as `symbol`. The compiler checks that it has those parameters.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PESTLE_EXPORT_AS(name, symbol, Result, parameters) \
  __attribute__((alias("emulated_" #name), visibility("default"))) Result symbol parameters;
// NOLINTEND(bugprone-macro-parentheses)

#define PESTLE_EXPORT_TO_BOTH(name, nvidia, amd, parameters) \
  PESTLE_EXPORT_AS(name, nvidia, int, parameters) PESTLE_EXPORT_AS(name, amd, int, parameters)
