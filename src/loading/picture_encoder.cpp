#include "loading/picture_encoder.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "formats/gguf/model.hpp"
#include "formats/gguf/tower_files.hpp"
#include "loading/running_tower.hpp"
#include "media/pictures/decoding.hpp"

namespace pestle {

struct PictureEncoder::State {
  const models::Tower& tower() {
    const std::scoped_lock lock(reading);
    if (!read_tower) read_tower = open_tower(model);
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

bool has_tower(const std::filesystem::path& model) {
  return gguf::is_model_file(model) ? gguf::find_tower_file(model).has_value()
                                    : models::has_tower(read_model_config(model));
}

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
    std::ranges::copy(state_->with_room_for(tile_rows).run(state_->tower(), picture.tiles[first]),
                      rows_of(first).begin());
  }
  return first + 1;
}

}  // namespace pestle
