#include "loading/team.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "comm/gpu_collectives.hpp"
#include "comm/host_collectives.hpp"
#include "gpu/gpu_device.hpp"
#include "loading/fingerprint.hpp"
#include "loading/loaded_model.hpp"
#include "loading/order_format.hpp"
#include "loading/prepared_model.hpp"

namespace pestle {

class Team::Followers final : public engine::Followers {
 public:
  Followers(Team& team, int model) : team_(team), model_(model) {}

  /// Another model's step could not get past one that is left under way.
  int depth() const override {
    return team_.split_ == compiler::Split::pipeline && team_.models_ == 1 ? team_.job_.size() : 1;
  }

  void copy_frames(std::span<const engine::FrameCopy> copies) override {
    order_.begin(OrderKind::copy_frames, model_).add_list(copies);
    team_.orders_.post(order_.numbers());
  }

  void run(const engine::Batch& batch, std::int64_t best, bool is_draft) override {
    order_.begin(is_draft ? OrderKind::run_draft : OrderKind::run, model_).add_number(best);
    for_each_list(batch, [&](const auto& list) { order_.add_list(list); });
    team_.orders_.post(order_.numbers());
  }

  void lock() override { team_.turns_.lock(); }
  void unlock() override { team_.turns_.unlock(); }
  void give_up(std::string_view cause) override { team_.job_.fail(Error(std::string(cause))); }

 private:
  Team& team_;
  int model_;
  OrderWriter order_;
};

/// What a follower has of one model.
struct Team::Part {
  std::unique_ptr<device::Device> device;
  std::unique_ptr<engine::Executor> model;
  std::unique_ptr<engine::Executor> draft;
};

Team::Team(comm::Job& job, compiler::Split split, const LoadOptions& options)
    : job_(job),
      split_(split),
      host_(comm::divide_host(job, options.threads, job.rank() == 0 ? options.observer : Observer())),
      orders_(job.mpi()) {
  if (!options.prefix_cache.empty())
    reject_argument("--prefix-cache cannot be used with --parallel: each rank has only a part of every page");
}

LoadOptions Team::localize(LoadOptions options) const {
  options.threads = host_.threads;
  if (names_gpu(options) && options.device.find(':') == std::string::npos) {
    const gpu::Driver driver(*gpu::parse_device(options.device).platform);
    options.device += fmt::format(":{}", host_.index % driver.devices);
  }
  if (job_.rank() != 0) options.observer = {.cancel = options.observer.cancel};
  return options;
}

device::Collectives& Team::connect(device::Device& device, const Observer& observer) {
  std::unique_ptr<device::Collectives> collectives =
      device.traits().is_host
          ? std::make_unique<comm::HostCollectives>(job_.mpi())
          : comm::make_gpu_collectives(job_, static_cast<gpu::GpuDevice&>(device), observer);
  device::Collectives& kept = *collectives;
  device.connect(std::move(collectives));
  return kept;
}

std::unique_ptr<device::Device> Team::open(const LoadOptions& options) {
  std::unique_ptr<device::Device> device = open_device(options);
  job_.require_same(describe_options(options, *device));
  return device;
}

PreparedModel Team::prepare(const std::filesystem::path& folder, std::unique_ptr<device::Device> device,
                            LoadOptions options, std::optional<std::int64_t> kv_share) {
  job_.require_same(describe_checkpoint(folder, options));
  if (job_.size() > 1) connect(*device, options.observer);
  // Only rank 0 knows how many models share it.
  if (const std::int64_t bytes = job_.share(static_cast<std::int64_t>(options.kv_memory.value_or(0)))[0];
      bytes > 0)
    options.kv_memory = bytes;
  const std::vector<std::string> places = job_.share(
      job_.hosts()[job_.rank()] + '\n' + options.device + '\n' + environment("CUDA_VISIBLE_DEVICES") + '\n' +
      environment("ROCR_VISIBLE_DEVICES") + '\n' + environment("HIP_VISIBLE_DEVICES"));
  const auto sharers =
      device->traits().is_host ? host_.ranks : std::ranges::count(places, places[job_.rank()]);
  PreparedModel prepared(folder, std::move(device), options, shard(), static_cast<int>(sharers), kv_share);
  prepared.require_room(options);

  for (std::int64_t* count : {&prepared.pages.all, &prepared.pages.cached})
    *count = std::ranges::min(job_.share(*count));
  ModelInfo& info = prepared.compiled.info;
  for (std::uint64_t* bytes :
       {&info.weight_bytes, &info.kv_bytes_per_token, &info.state_bytes, &prepared.compiled.streamed_bytes}) {
    const std::vector<std::int64_t> each = job_.share(static_cast<std::int64_t>(*bytes));
    *bytes = std::reduce(each.begin(), each.end());
  }
  return prepared;
}

std::unique_ptr<LoadedModel> Team::load(const ModelChoice& choice, int index) {
  is_loading_ = true;
  orders_.post(OrderWriter().begin(OrderKind::load, index).numbers());
  const LoadOptions options = localize(choice.options);
  std::unique_ptr<device::Device> device = open(options);
  const std::filesystem::path folder = find_supported_model(choice.source, options.observer);
  auto model = load_prepared(folder, options, std::make_unique<Followers>(*this, models_++),
                             [&] { return prepare(folder, std::move(device), options, choice.kv_share); });
  job_.share("loaded");
  is_loading_ = false;
  return model;
}

Team::Part Team::load_part(const ModelChoice& choice) {
  const LoadOptions options = localize(choice.options);
  std::unique_ptr<device::Device> device = open(options);
  PreparedModel prepared =
      prepare(find_supported_model(choice.source, options.observer), std::move(device), options);
  // What there is to say of the checkpoint, rank 0 has said. Packing is each rank's own.
  const Observer observer{
      .on_warning =
          [&](std::string_view message) {
            choice.options.observer.warn(fmt::format("rank {}: {}", job_.rank(), message));
          },
      .cancel = options.observer.cancel};
  Part part{std::move(prepared.device)};
  part.model =
      std::make_unique<engine::Executor>(*part.device, prepared.compiled.plan, prepared.pages.all, observer);
  if (const compiler::Plan* copy = prepared.draft.copy())
    part.draft = std::make_unique<engine::Executor>(*part.model, *copy, observer);
  job_.share("loaded");
  return part;
}

bool Team::dismiss() {
  if (is_loading_) return false;
  orders_.post(OrderWriter().begin(OrderKind::stop).numbers());
  orders_.flush();
  return true;
}

void Team::follow(FunctionRef<ModelChoice(int index)> choose) {
  std::vector<Part> parts;
  try {
    obey(choose, parts);
  } catch (const Error& error) {
    job_.fail(error);  // Before the parts go: freeing a GPU's memory waits for its queue, which may be stuck.
  }
}

void Team::obey(FunctionRef<ModelChoice(int index)> choose, std::vector<Part>& parts) {
  engine::Batch batch({});
  std::vector<engine::FrameCopy> copies;
  while (true) {
    OrderReader order(orders_.take());
    switch (order.kind) {
      case OrderKind::load: parts.push_back(load_part(choose(order.model))); break;
      case OrderKind::copy_frames:
        order.read_list(copies);
        parts[order.model].model->copy_frames(copies);
        break;
      case OrderKind::run:
      case OrderKind::run_draft: {
        const std::int64_t best = order.read_number();
        for_each_list(batch, [&](auto& list) { order.read_list(list); });
        (order.kind == OrderKind::run ? parts[order.model].model : parts[order.model].draft)
            ->compute(batch, best);
        break;
      }
      case OrderKind::stop: return;
    }
  }
}

}  // namespace pestle
