// A matrix in one of the plain formats, of random codes and scales, as a file and as panels would hold it.
#pragma once

#include <bit>
#include <cstring>
#include <memory>
#include <vector>

#include "blas/plain_weights.hpp"

namespace pestle::test {

class RandomBlocks {
 public:
  /// `next()` gives 24 random bits. With `is_extreme`, a row's codes are all the least or all the largest.
  RandomBlocks(const WeightFormat& format, std::int64_t rows, std::int64_t spans, auto next,
               bool is_extreme = false)
      : type_{"test", span_size, sizeof(UnpackedBlock), format,
              [](const std::uint8_t* block, UnpackedBlock& out) { std::memcpy(&out, block, sizeof out); }},
        blocks_(rows * spans) {
    const auto small = [&] { return (static_cast<float>(next()) * 0x1p-23F - 1) / 64; };
    const auto field = [&]() -> std::uint32_t {
      if (format.scale == WeightFormat::Scale::f32) return std::bit_cast<std::uint32_t>(small());
      if (format.scale == WeightFormat::Scale::f16) return to_half(small()).bits;
      return format.scale == WeightFormat::Scale::exponent ? 120 + next() % 4
                                                           : next() % (1U << format.scale_bits);
    };
    for (std::int64_t index = 0; index < rows * spans; ++index) {
      UnpackedBlock& block = blocks_[index];
      for (std::uint8_t& code : block.codes) {
        code = (is_extreme ? 255 * (index / spans % 2) : next()) % (1U << format.bits);
        if (format == fp8_format && code % 128 == 127) --code;  // That is NaN.
      }
      for (int kind = 0; kind < 2; ++kind) {
        std::uint32_t* const fields = block.fields[kind];
        for (int i = 0; i < std::ssize(block.fields[kind]); ++i)
          fields[i] = i % format.repeats == 0 ? field() : fields[i - 1];
        // Many are subnormal, as in real files.
        block.factors[kind] = to_half(small() / 64);
      }
    }
    whole_ = {.coding = format,
              .rows = rows,
              .columns = {0, spans * span_size},
              .stored_columns = spans * span_size,
              .codes = reinterpret_cast<const std::byte*>(blocks_.data()),
              .blocks = std::make_shared<const BlockRows>(BlockRows{&type_})};
  }
  RandomBlocks(const RandomBlocks&) = delete;
  RandomBlocks& operator=(const RandomBlocks&) = delete;

  CodedMatrix with_columns(Range columns) const { return whole_.part({0, whole_.rows}, columns); }

  /// It lasts until the next call.
  blas::PackedMatrix pack(const CodedMatrix& part, int sections = 1) {
    const blas::PackedLayout layout{DType::f32, part.rows / sections, part.columns.size(), sections,
                                    blas::packable_coding(part)};
    panels_.assign(layout.bytes(), std::byte{0xff});
    for (std::int64_t panel = 0; panel < layout.panels(); ++panel)
      pack_plain_panel(layout, {&part, 1}, panel, &panels_[panel * layout.panel_bytes()]);
    return {layout, panels_.data()};
  }

 private:
  BlockType type_;
  std::vector<UnpackedBlock> blocks_;
  CodedMatrix whole_;
  std::vector<std::byte> panels_;
};

}  // namespace pestle::test
