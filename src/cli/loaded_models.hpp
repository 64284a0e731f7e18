#pragma once

#include <list>
#include <span>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "server/encoder_worker.hpp"
#include "server/served_model.hpp"

namespace pestle::cli {

/// The models of `pestle serve`, each with the thread that runs it.
class LoadedModels {
 public:
  /// `load` stands in for the command's own options.
  LoadedModels(const ServeCommand& command, std::span<const std::string> names, const ModelFlags& load);

  std::span<const server::ServedModel> served() const { return served_; }

 private:
  void add_decoder(const std::string& source, const std::string& name, const ModelFlags& load);
  void add_encoder(const std::string& source, const std::string& name, const LoadOptions& load);

  const ServeCommand& command_;
  std::list<Model> decoders_;
  std::list<Service> services_;
  std::list<server::EncoderWorker> workers_;
  std::vector<server::ServedModel> served_;
};

}  // namespace pestle::cli
