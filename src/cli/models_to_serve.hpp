// The models that the operator has named for `pestle serve`, each with its flags.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "cli/model_flags.hpp"
#include "pestle/encoder.hpp"
#include "pestle/service.hpp"

namespace pestle::cli {

struct ServeCommand;

/// Without their dashes.
using FlagNames = std::set<std::string, std::less<>>;

/// What the server gives every model, and what one may set for itself.
struct ServingFlags {
  static constexpr double usual_unload_after = 300;

  ModelFlags load;
  ServiceOptions service;
  bool allow_token_ids = false;
  bool truncate = false;
  std::optional<bool> think;
  std::optional<double> unload_after;  ///< In seconds; negative for never.

  /// Without the adapter, which fits only the first.
  ServingFlags for_each_model() const;
};

struct ModelToServe {
  std::string source;
  std::string name;
  std::vector<std::string> aliases;
  ServingFlags flags;
  FlagNames own_flags;    ///< Those that its table sets.
  bool is_pinned = true;  ///< It loads at the start, and stays.
  std::string place;      ///< Its table's file and line, if it has one.
  // Known once its files have been found.
  std::filesystem::path path;
  ModelKind kind = ModelKind::decoder;

  /// Takes from an encoder the server-wide flags that are not meant for it.
  void fit_flags_to_kind(bool is_beside_decoder);
};

/// Fills `command.served` from its arguments and its config file. `given` are the command line's flags.
void list_models_to_serve(ServeCommand& command, const FlagNames& given);

/// Whether any model loads on request.
bool swaps_models(const ServeCommand& command);

/// Runs `work`, and starts the message of its failure with `place`, if there is one.
void blaming_place(const std::string& place, FunctionRef<void()> work);

}  // namespace pestle::cli
