// A command under `mpirun`: rank 0 executes it, and the others lend it their cores and memory.
#pragma once

#include <memory>

#include "cli/commands.hpp"

namespace pestle::comm {
class Job;
}  // namespace pestle::comm

namespace pestle::cli {

class Ranks {
 public:
  Ranks();
  ~Ranks();

  /// Meets the other ranks, if the command is for several. Returns whether this one is to execute it; if not,
  /// it has done its part by then.
  bool join(Command& command);
  /// After the command has succeeded.
  void leave();
  /// On another rank than 0 it does not return, but has rank 0 report the error and end the job.
  void pass_on(const Error& error);

 private:
  std::unique_ptr<comm::Job> job_;
  std::unique_ptr<Team> team_;
};

}  // namespace pestle::cli
