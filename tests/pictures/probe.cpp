// Shows the Python tests what lies between a picture file and the decoder. Each result goes beside its file.
//
//   picture_probe decode FILE...                      FILE.ppm, or FILE.error
//   picture_probe resize FILTER WIDTH HEIGHT FILE     FILE.ppm
//   picture_probe encode MODEL DEVICE QUANT FILE...   FILE.text, and the floats in FILE.rows
#include <fmt/core.h>

#include <fstream>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "loading/devices.hpp"
#include "loading/picture_encoder.hpp"
#include "media/pictures/decoding.hpp"
#include "media/pictures/resizing.hpp"

namespace pestle {
namespace {

using Words = std::span<const std::string>;

std::string read(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator(stream), {}};
}

void write(const std::string& file, const std::string& header, std::span<const std::byte> bytes = {}) {
  (std::ofstream(file, std::ios::binary) << header)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void write(const std::string& file, const media::Picture& picture) {
  write(file + ".ppm", fmt::format("P6 {} {} 255\n", picture.size.width, picture.size.height),
        std::as_bytes(std::span(picture.pixels)));
}

void decode(Words files) {
  for (const std::string& file : files) {
    try {
      const media::Picture picture = media::decode_picture(read(file));
      if (picture.size == media::measure_picture(read(file))) write(file, picture);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::invalid_argument) throw;
      write(file + ".error", error.what());
    }
  }
}

void resize(Words words) {
  write(words[3], resize(media::decode_picture(read(words[3])), {std::stoi(words[1]), std::stoi(words[2])},
                         static_cast<media::Filter>(std::stoi(words[0]))));
}

void encode(Words words) {
  LoadOptions options;
  options.device = words[1];
  options.quant = words[2];
  const auto device = open_device(options);
  const auto encoder = PictureEncoder::open(words[0], *device, options);
  if (!encoder) throw Error("the model has no tower");
  for (const std::string& file : words.subspan(3)) {
    const PreparedPicture picture = encoder->prepare(read(file));
    std::vector<float> rows(picture.info.rows * encoder->columns());
    for (std::int64_t tile = 0; tile < picture.info.tiles;) tile = encoder->encode(picture, tile, rows);
    write(file + ".text", picture.info.text);
    write(file + ".rows", "", std::as_bytes(std::span(rows)));
  }
}

}  // namespace
}  // namespace pestle

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const auto command = words.at(0) == "decode"   ? pestle::decode
                       : words.at(0) == "resize" ? pestle::resize
                                                 : pestle::encode;
  command(std::span(words).subspan(1));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
