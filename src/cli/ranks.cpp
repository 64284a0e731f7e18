#include "cli/ranks.hpp"

#include "base/error.hpp"
#include "cli/console.hpp"
#include "cli/interrupt.hpp"
#include "loading/team.hpp"

namespace pestle::cli {
namespace {

ModelFlags* flags_of(Command& command) {
  return std::visit(
      []<class T>(T& each) -> ModelFlags* {
        if constexpr (requires { each.load.parallel; }) return &each.load;
        return nullptr;
      },
      command);
}

bool measures_collectives(const Command& command) {
  const auto* bench = std::get_if<BenchCommand>(&command);
  return bench != nullptr && bench->kernel == "collectives";
}

/// What rank 0 may ask for, by its index.
std::vector<ModelChoice> models_of(const Command& command) {
  if (const auto* run = std::get_if<RunCommand>(&command)) return {{run->model, run->load}};
  if (const auto* bench = std::get_if<BenchCommand>(&command); bench != nullptr && bench->model)
    return {{*bench->model, bench->load}};
  std::vector<ModelChoice> models;
  if (const auto* score = std::get_if<ScoreCommand>(&command)) {
    for (int index = 0; index < (score->compares() ? 2 : 1); ++index) {
      const auto [source, flags] = model_to_score(*score, index);
      models.push_back({source, flags});
    }
  } else if (const auto* serve = std::get_if<ServeCommand>(&command)) {
    for (const ModelToServe& model : serve->served) {
      models.push_back({model.source, model.flags.load});
      models.back().options.share_threads = true;
    }
  }
  return models;
}

}  // namespace

Ranks::Ranks() = default;
Ranks::~Ranks() = default;

bool Ranks::join(Command& command) {
  ModelFlags* const flags = flags_of(command);
  if (flags == nullptr || !(flags->parallel || measures_collectives(command))) return true;
  if (std::holds_alternative<ProfileCommand>(command) || std::holds_alternative<TuneCommand>(command))
    reject_argument("this command measures one process, and so takes no --parallel; pestle bench does");
  if (!comm::has_launcher()) {
    reject_argument("{} needs the ranks that a launcher starts, as in: mpirun -n 2 --bind-to none pestle ...",
                    flags->parallel ? "--parallel" : "--kernel collectives");
  }
  job_ = std::make_unique<comm::Job>([](const Error& cause) {
    report_error(cause.what());
    exit_at_once(status_of(cause));
  });
  const compiler::Split split = flags->parallel.value_or(compiler::Split::tensor);
  const std::vector<ModelChoice> models = models_of(command);
  job_->require_same(std::vector<comm::Setting>{
      {"their version of Pestle", PESTLE_VERSION},
      {"their command", measures_collectives(command) ? "bench --kernel collectives" : flags->command},
      {"--parallel", std::string(name_of(split))},
      {"how many models they load", std::to_string(models.size())}});
  team_ = std::make_unique<Team>(*job_, split, *flags);
  flags->team = team_.get();
  if (job_->rank() == 0) return true;

  const ExitOnInterrupt while_following;
  if (measures_collectives(command)) bench_kernel(std::get<BenchCommand>(command));
  team_->follow([&](int index) { return models.at(index); });
  return false;
}

void Ranks::leave() {
  if (team_ && (job_->rank() != 0 || team_->dismiss())) job_->finish();
}

void Ranks::pass_on(const Error& error) {
  if (job_ && job_->rank() != 0) job_->fail(error);
}

}  // namespace pestle::cli
