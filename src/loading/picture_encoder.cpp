#include "loading/picture_encoder.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "engine/executor.hpp"
#include "loading/compiled_tower.hpp"
#include "media/pictures/decoding.hpp"

namespace pestle {
namespace {

/// A tower on a device, with room for a tile of so many rows.
class RunningTower {
 public:
  RunningTower(const CompiledTower& compiled, device::Device& device, const Observer& observer)
      : body_(device, compiled.body, 0, observer), connector_(device, compiled.connector, 0, observer) {}

  std::int64_t max_rows() const { return connector_.capacity().tokens; }

  void run(const models::Tower& tower, const media::Picture& tile, std::span<float> rows) {
    const std::int64_t count = tower.grid_of(tile.size).area();
    begin_step(count * tower.form.block_side * tower.form.block_side);
    tower.add_patches(tile, step_);
    const std::span<const float> patches = body_.run(step_);
    begin_step(count);
    step_.features.assign(patches.begin(), patches.end());
    std::ranges::copy(connector_.run(step_), rows.begin());
  }

 private:
  /// One sequence, all of whose results are wanted.
  void begin_step(std::int64_t tokens) {
    unused_ids_.resize(tokens);
    step_.clear();
    step_.append(unused_ids_, 0, 0);
  }

  engine::Executor body_;
  engine::Executor connector_;
  engine::Batch step_{body_.capacity()};
  std::vector<TokenId> unused_ids_;
};

}  // namespace

struct PictureEncoder::State {
  const models::Tower& tower() {
    const std::scoped_lock lock(reading);
    if (!read_tower) read_tower = models::read_tower(read_picture_settings(model));
    return *read_tower;
  }

  /// Where tiles differ in size, the largest that the processor allows would take gigabytes. So the plans
  /// grow with the pictures.
  RunningTower& with_room_for(std::int64_t rows) {
    if (running && running->max_rows() >= rows) return *running;
    running.reset();
    const auto room = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(rows)));
    return running.emplace(compile_tower(tower(), model, room, device, options), device, options.observer);
  }

  std::filesystem::path model;
  device::Device& device;
  LoadOptions options;
  std::mutex reading;
  std::unique_ptr<models::Tower> read_tower;
  std::optional<RunningTower> running;
};

bool has_tower(const std::filesystem::path& model) { return models::has_tower(read_model_config(model)); }

std::unique_ptr<PictureEncoder> PictureEncoder::open(const std::filesystem::path& model,
                                                     device::Device& device, const LoadOptions& options) {
  if (!has_tower(model)) return nullptr;
  std::unique_ptr<State> state(new State{std::filesystem::absolute(model), device, options});
  // The load has ended by the time that a picture comes, and its progress with it.
  state->options.observer = {.on_warning = options.observer.on_warning};
  return std::unique_ptr<PictureEncoder>(new PictureEncoder(std::move(state)));
}

PictureEncoder::PictureEncoder(std::unique_ptr<State> state) : state_(std::move(state)) {}
PictureEncoder::~PictureEncoder() = default;

const std::string& PictureEncoder::placeholder() const { return state_->tower().form.placeholder; }
const std::string& PictureEncoder::row_token() const { return state_->tower().form.row_token; }
std::int64_t PictureEncoder::columns() const { return state_->tower().form.columns; }

PictureInfo PictureEncoder::describe(std::string_view file) const {
  const models::Tower& tower = state_->tower();
  const models::Tiling tiling = tower.tiling(media::measure_picture(file));
  const media::Size grid = tower.grid_of(tiling.tile);
  return {engine::sha256(file), tiling.text, tiling.tiles() * grid.area(), grid, tiling.tiles()};
}

PreparedPicture PictureEncoder::prepare(std::string_view file) const {
  return {describe(file), state_->tower().cut(media::decode_picture(file))};
}

std::int64_t PictureEncoder::encode(const PreparedPicture& picture, std::int64_t first,
                                    std::span<float> rows) {
  const std::int64_t tile_rows = picture.info.grid.area();
  const std::int64_t tile_values = tile_rows * columns();
  if (std::ssize(rows) != picture.info.tiles * tile_values)
    fail("a picture's rows need {} columns", columns());
  const auto rows_of = [&](std::int64_t tile) { return rows.subspan(tile * tile_values, tile_values); };
  // A screenshot's blank tiles are often the same.
  const std::int64_t twin = std::ranges::find(picture.tiles, picture.tiles.at(first)) - picture.tiles.begin();
  if (twin < first) {
    std::ranges::copy(rows_of(twin), rows_of(first).begin());
  } else {
    state_->with_room_for(tile_rows).run(state_->tower(), picture.tiles[first], rows_of(first));
  }
  return first + 1;
}

}  // namespace pestle
