#include "blas/plain_weights.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace pestle::blas {
namespace {

using Scale = WeightFormat::Scale;

/// A group's scale, for `kind` 0, or its minimum, for 1.
float field_value(const WeightFormat& format, const UnpackedBlock& block, int kind, int group) {
  const std::uint32_t field = block.fields[kind][group];
  if (format.scale == Scale::f32) return std::bit_cast<float>(field);
  if (format.scale == Scale::f16) return to_float(Half{static_cast<std::uint16_t>(field)});
  // 2^(field - 128), of which the first two are subnormal.
  if (format.scale == Scale::exponent)
    return std::bit_cast<float>(field < 2 ? (field + 1) << 21 : (field - 1) << 23);
  return to_float(block.factors[kind]) * static_cast<float>(static_cast<int>(field) - field_zero(format));
}

void decode_range(const WeightFormat& format, const UnpackedBlock& block, Range places, float* out) {
  const std::array<int, 16> table = code_table(format.code);
  const bool is_integer = format.code == WeightFormat::Code::integer;
  const int zero = format.has_minimum ? 0 : zero_code(format.bits);
  for (std::int64_t at = places.begin; at < places.end;) {
    const auto group = static_cast<int>(at / format.group);
    const float scale = field_value(format, block, 0, group);
    const float minimum = format.has_minimum ? field_value(format, block, 1, group) : 0;
    for (const std::int64_t end = std::min<std::int64_t>(places.end, (group + 1) * format.group); at < end;
         ++at) {
      const int code = block.codes[at];
      *out++ = format.is_fp8() ? scale * from_e4m3(block.codes[at])
                               : scale * static_cast<float>(is_integer ? code - zero : table[code]) - minimum;
    }
  }
}

/// Calls `action(place in the part, stored columns)` for the part's columns, as far as they lie together.
void for_each_run(const CodedMatrix& matrix, const auto& action) {
  const BlockRows& blocks = *matrix.blocks;
  for (auto [at, end] = matrix.columns; at < end;) {
    const std::int64_t count =
        (blocks.run_order.empty() ? end : std::min(end, round_up(at + 1, blocks.run_length))) - at;
    const std::int64_t stored = blocks.stored_column(at);
    action(at - matrix.columns.begin, Range{stored, stored + count});
    at += count;
  }
}

/// One row's blocks, of which it keeps the latest unpacked.
class BlockCursor {
 public:
  BlockCursor() = default;
  BlockCursor(const CodedMatrix& matrix, std::int64_t row)
      : rows_(matrix.blocks.get()),
        type_(rows_->type),
        row_(reinterpret_cast<const std::uint8_t*>(matrix.blocks_of(row))),
        row_index_(matrix.first_row + row) {}

  const WeightFormat& coding() const { return type_->coding; }
  const UnpackedBlock& block() const { return block_; }

  /// Returns the column's place in its block.
  int move_to(std::int64_t column) {
    const std::int64_t index = column >> std::countr_zero(static_cast<unsigned>(type_->weights));
    if (index != index_) {
      rows_->gather ? rows_->gather(row_index_, index, block_)
                    : type_->unpack(row_ + index * type_->bytes, block_);
    }
    index_ = index;
    return static_cast<int>(column & (type_->weights - 1));
  }

 private:
  const BlockRows* rows_ = nullptr;
  const BlockType* type_ = nullptr;
  const std::uint8_t* row_ = nullptr;
  std::int64_t row_index_ = 0;
  std::int64_t index_ = -1;
  UnpackedBlock block_{};
};

/// The rows that one panel is made of. The matrix's rows are those of `parts` in turn.
struct PanelRows {
  PanelRows(const PackedLayout& layout, std::span<const CodedMatrix> parts, std::int64_t panel)
      : lanes(static_cast<int>(layout.rows_of(panel).size())) {
    const CodedMatrix* part = parts.data();
    for (std::int64_t lane = 0, row = layout.rows_of(panel).begin; lane < lanes; ++lane, ++row) {
      for (; row >= part->rows; ++part) row -= part->rows;
      sources[lane] = part;
      cursors[lane] = BlockCursor(*part, row);
    }
  }

  int lanes;
  const CodedMatrix* sources[panel_width] = {};
  BlockCursor cursors[panel_width];
};

/// A cache line of a panel.
using LaneWords = std::uint32_t[panel_width];

void put_field(LaneWords* lines, int lane, int first_bit, std::uint32_t field) {
  const std::uint64_t placed = std::uint64_t{field} << (first_bit % 32);
  lines[first_bit / 32][lane] |= static_cast<std::uint32_t>(placed);
  if (placed >> 32 != 0) lines[first_bit / 32 + 1][lane] |= static_cast<std::uint32_t>(placed >> 32);
}

std::uint32_t take_field(const LaneWords* lines, int lane, int first_bit, int width) {
  std::uint64_t both = lines[first_bit / 32][lane];
  if (first_bit % 32 + width > 32) both |= std::uint64_t{lines[first_bit / 32 + 1][lane]} << 32;
  return static_cast<std::uint32_t>(both >> (first_bit % 32) & ((std::uint64_t{1} << width) - 1));
}

/// Calls `action(step, bit of the code, line, field)` for every field of the codes of 64 inputs.
void for_each_code_field(int bits, const auto& action) {
  const auto visit = [&]<int width> {
#pragma GCC unroll 16
    for (int step = 0; step < group_steps; ++step) {
      for (int from = 0; from < width;) {
        const CodeField field = field_of(width, step % unit_steps(width), from);
        action(step, from, step / unit_steps(width) * unit_bytes(width) / 64 + field.line, field);
        from += field.width;
      }
    }
  };
  bits == 2 ? visit.template operator()<2>() : with_code_width(bits, visit);
}

std::uint32_t in_bytes(const CodeField& field) { return 0x01010101U * ((1U << field.width) - 1); }

/// One lane's part of a span: its fields in their lines, and its codes by step.
template <int group>
void gather_lane(const WeightFormat& format, const CodedMatrix& part, BlockCursor& cursor, Range inputs,
                 int lane, LaneWords* lines, LaneWords* steps) {
  const int kinds = format.has_minimum ? 2 : 1;
  const bool is_unshared = format.scale != cursor.coding().scale;
  const int first_bits[] = {field_bit(format, 0, 0), field_bit(format, 1, 0)};
  const UnpackedBlock& block = cursor.block();
  for (int i = 0; i * group < inputs.size(); ++i) {
    const int place =
        cursor.move_to(part.blocks->stored_column(part.columns.begin + inputs.begin + i * group));
    for (int step = 0; step < group / 4; ++step)
      std::memcpy(&steps[i * group / 4 + step][lane], block.codes + place + 4 * step, 4);
    for (int kind = 0; kind < kinds; ++kind) {
      put_field(lines, lane, first_bits[kind] + i / format.repeats * format.scale_bits,
                is_unshared
                    ? std::bit_cast<std::uint32_t>(field_value(cursor.coding(), block, kind, place / group))
                    : block.fields[kind][place / group]);
    }
  }
  if (format.scale != Scale::integer) return;
  for (int kind = 0; kind < kinds; ++kind) put_field(lines, lane, 16 * kind, block.factors[kind].bits);
}

}  // namespace

WeightFormat packable_coding(const CodedMatrix& matrix) {
  const auto starts_at_whole = [&](std::int64_t unit) {
    return matrix.columns.begin % unit == 0 && matrix.blocks->run_length % unit == 0;
  };
  const bool has_kernels =
      matrix.coding == fp8_format || plain_formats::index_of(matrix.coding) < plain_formats::all.size();
  if (!has_kernels || !starts_at_whole(matrix.coding.group)) return {};
  const bool has_factors = matrix.coding.scale == Scale::integer;
  return starts_at_whole(has_factors ? span_size : matrix.coding.group * matrix.coding.repeats)
             ? matrix.coding
             : plain_formats::unshared(matrix.coding);
}

void decode_blocks(const CodedMatrix& matrix, std::int64_t row, float* out) {
  const BlockType& type = *matrix.blocks->type;
  if (!matrix.coding.quantized()) {
    const MatrixView stored{type.decoded, matrix.blocks_of(row), 1, matrix.stored_columns};
    return for_each_run(matrix, [&](std::int64_t place, Range columns) {
      for (std::int64_t i = 0; i < columns.size(); ++i) out[place + i] = stored.at(0, columns.begin + i);
    });
  }
  BlockCursor cursor(matrix, row);
  for_each_run(matrix, [&](std::int64_t place, Range columns) {
    for (std::int64_t done = 0; done < columns.size();) {
      const int first = cursor.move_to(columns.begin + done);
      const std::int64_t count = std::min<std::int64_t>(columns.size() - done, type.weights - first);
      decode_range(matrix.coding, cursor.block(), {first, first + count}, out + place + done);
      done += count;
    }
  });
}

void copy_floats(const CodedMatrix& matrix, std::int64_t row, std::byte* out) {
  const std::int64_t size = matrix.blocks->type->bytes;
  for_each_run(matrix, [&](std::int64_t place, Range columns) {
    std::memcpy(out + place * size, matrix.blocks_of(row) + columns.begin * size, columns.size() * size);
  });
}

void pack_plain_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts, std::int64_t panel,
                      std::byte* out) {
  const WeightFormat& format = layout.coding;
  PanelRows rows(layout, parts, panel);
  std::memset(out, 0, layout.panel_bytes());
  const auto gather = format.group == 16 ? gather_lane<16> : gather_lane<32>;
  for (std::int64_t first = 0; first < layout.inputs; first += span_size, out += span_bytes(format)) {
    const Range inputs{first, std::min(first + span_size, layout.inputs)};
    LaneWords steps[span_size / 4] = {};
    for (int lane = 0; lane < rows.lanes; ++lane)
      gather(format, *rows.sources[lane], rows.cursors[lane], inputs, lane, reinterpret_cast<LaneWords*>(out),
             steps);
    for (int i = 0; i * group_size < inputs.size(); ++i) {
      auto* const lines =
          reinterpret_cast<LaneWords*>(out + fields_bytes(format) + i * group_bytes(format.bits));
      for_each_code_field(format.bits, [&](int step, int from, int line, const CodeField& field) {
        for (int lane = 0; lane < panel_width; ++lane)
          lines[line][lane] |= (steps[i * group_steps + step][lane] >> from & in_bytes(field)) << field.shift;
      });
    }
    if (inputs.end == layout.inputs) return;
  }
}

void pack_fp8_panel(const PackedLayout& layout, std::span<const CodedMatrix> parts, std::int64_t panel,
                    std::byte* out) {
  constexpr int group = fp8_format.group;
  PanelRows rows(layout, parts, panel);
  std::memset(out, 0, layout.panel_bytes());
  for (std::int64_t first = 0; first < layout.inputs; first += group, out += fp8_group_bytes) {
    auto* const lines = reinterpret_cast<LaneWords*>(out);
    for (int lane = 0; lane < rows.lanes; ++lane) {
      rows.cursors[lane].move_to(rows.sources[lane]->columns.begin + first);
      const UnpackedBlock& block = rows.cursors[lane].block();
      // The kernels take a NaN code for a number, so the scale says it.
      int nans = 0;
      for (int i = 0; i < group; ++i) nans += (block.codes[i] & 0x7f) == 0x7f ? 1 : 0;
      lines[0][lane] = std::bit_cast<std::uint32_t>(
          nans > 0 ? NAN : field_value(fp8_format, block, 0, 0) * fp8_scale_factor);
      for (int step = 0; step < group / 4; ++step)
        std::memcpy(&lines[1 + step][lane], block.codes + 4 * step, 4);
    }
  }
}

void decode_fp8_lane(const PackedLayout& layout, const std::byte* panel, int lane, float* out) {
  for (std::int64_t input = 0; input < layout.inputs; ++input) {
    const auto* const lines = reinterpret_cast<const LaneWords*>(panel + layout.input_offset(input));
    const std::uint32_t codes = lines[1 + input % fp8_format.group / 4][lane];
    out[input] = std::bit_cast<float>(lines[0][lane]) / fp8_scale_factor *
                 from_e4m3(static_cast<std::uint8_t>(codes >> (input % 4 * 8)));
  }
}

void decode_plain_lane(const PackedLayout& layout, const std::byte* panel, int lane, float* out) {
  const WeightFormat& format = layout.coding;
  for (std::int64_t first = 0; first < layout.inputs; first += span_size) {
    const std::int64_t count = std::min<std::int64_t>(span_size, layout.inputs - first);
    const auto* const fields = reinterpret_cast<const LaneWords*>(panel + layout.input_offset(first));
    UnpackedBlock block{};
    for (int kind = 0; kind < (format.has_minimum ? 2 : 1); ++kind) {
      block.factors[kind].bits = static_cast<std::uint16_t>(take_field(fields, lane, 16 * kind, 16));
      for (int group = 0; group < span_groups(format); ++group)
        block.fields[kind][group] =
            take_field(fields, lane, field_bit(format, kind, group), format.scale_bits);
    }
    std::uint32_t words[span_size / 4] = {};
    for (int i = 0; i * group_size < count; ++i) {
      const LaneWords* const lines = fields + (fields_bytes(format) + i * group_bytes(format.bits)) / 64;
      for_each_code_field(format.bits, [&](int step, int from, int line, const CodeField& field) {
        words[i * group_steps + step] |= (lines[line][lane] >> field.shift & in_bytes(field)) << from;
      });
    }
    std::memcpy(block.codes, words, sizeof words);
    decode_range(format, block, {0, count}, out + first);
  }
}

}  // namespace pestle::blas
