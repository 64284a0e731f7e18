#include "formats/gguf/block_types.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

namespace pestle::gguf {
namespace {

using Stored = const std::uint8_t* __restrict;

std::uint16_t half_at(Stored bytes) { return static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8); }

/// Each `run` bytes hold fields of `width` bits for several runs of codes, the first run's lowest. They go to
/// bit `shift` of the codes, whose lower bits are there already.
template <int width, int run, int shift = 0>
void spread(Stored from, int count, std::uint8_t* __restrict codes) {
  for (int first = 0; first < count; first += run * 8 / width, from += run) {
    for (int part = 0; part < 8 / width; ++part, codes += run) {
      for (int i = 0; i < run; ++i) {
        const int field = from[i] >> (part * width) & ((1 << width) - 1);
        codes[i] = static_cast<std::uint8_t>(shift == 0 ? field : codes[i] | field << shift);
      }
    }
  }
}

/// A scale, perhaps a number to add, perhaps each code's fifth bit, and then 32 codes.
template <bool has_minimum, bool has_fifth_bits>
void unpack_32(Stored block, UnpackedBlock& out) {
  out.fields[0][0] = half_at(block);
  if (has_minimum) out.fields[1][0] = half_at(block + 2) ^ 0x8000U;
  block += has_minimum ? 4 : 2;
  spread<4, 16>(block + (has_fifth_bits ? 4 : 0), 32, out.codes);
  if (has_fifth_bits) spread<1, 1, 4>(block, 32, out.codes);
}

void unpack_q8_0(Stored block, UnpackedBlock& out) {
  out.fields[0][0] = half_at(block);
  for (int i = 0; i < 32; ++i) out.codes[i] = block[2 + i] ^ 0x80;
}

void unpack_mxfp4(Stored block, UnpackedBlock& out) {
  out.fields[0][0] = block[0];
  spread<4, 16>(block + 1, 32, out.codes);
}

void unpack_q2_k(Stored block, UnpackedBlock& out) {
  for (int i = 0; i < 16; ++i) {
    out.fields[0][i] = block[i] & 15;
    out.fields[1][i] = block[i] >> 4;
  }
  spread<2, 32>(block + 16, span_size, out.codes);
  out.factors[0] = {half_at(block + 80)};
  out.factors[1] = {half_at(block + 82)};
}

void unpack_q3_k(Stored block, UnpackedBlock& out) {
  spread<2, 32>(block + 32, span_size, out.codes);
  spread<1, 32, 2>(block, span_size, out.codes);
  std::uint8_t scales[16];
  spread<4, 8>(block + 96, 16, scales);
  spread<2, 4, 4>(block + 104, 16, scales);
  std::ranges::copy(scales, out.fields[0]);
  out.factors[0] = {half_at(block + 108)};
}

/// Q4_K and Q5_K. The first four scales and minima have a byte each, whose spare bits go to the other four.
template <bool has_fifth_bits>
void unpack_k(Stored block, UnpackedBlock& out) {
  for (int kind = 0; kind < 2; ++kind) {
    out.factors[kind] = {half_at(block + 2 * kind)};
    for (int i = 0; i < 4; ++i) {
      const int own = block[4 + 4 * kind + i];
      out.fields[kind][i] = own & 63;
      out.fields[kind][4 + i] = (block[12 + i] >> (4 * kind) & 15) | own >> 6 << 4;
    }
  }
  spread<4, 32>(block + (has_fifth_bits ? 48 : 16), span_size, out.codes);
  if (has_fifth_bits) spread<1, 32, 4>(block + 16, span_size, out.codes);
}

void unpack_q6_k(Stored block, UnpackedBlock& out) {
  spread<4, 64>(block, span_size, out.codes);
  spread<2, 32, 4>(block + 128, span_size, out.codes);
  for (int i = 0; i < 16; ++i) out.fields[0][i] = block[192 + i] ^ 0x80U;
  out.factors[0] = {half_at(block + 208)};
}

void unpack_iq4_xs(Stored block, UnpackedBlock& out) {
  out.factors[0] = {half_at(block)};
  std::uint8_t scales[8];
  spread<4, 1>(block + 4, 8, scales);
  spread<2, 1, 4>(block + 2, 8, scales);
  std::ranges::copy(scales, out.fields[0]);
  spread<4, 16>(block + 8, span_size, out.codes);
}

constexpr auto block_types = std::to_array<std::pair<std::uint32_t, BlockType>>({
    {0, {"F32", 1, 4}},
    {1, {.name = "F16", .bytes = 2, .decoded = DType::f16}},
    {30, {.name = "BF16", .bytes = 2, .decoded = DType::bf16}},
    {8, {"Q8_0", 32, 34, plain_formats::q8_0, unpack_q8_0}},
    {2, {"Q4_0", 32, 18, plain_formats::q4_0, unpack_32<false, false>}},
    {3, {"Q4_1", 32, 20, plain_formats::q4_1, unpack_32<true, false>}},
    {6, {"Q5_0", 32, 22, plain_formats::q5_0, unpack_32<false, true>}},
    {7, {"Q5_1", 32, 24, plain_formats::q5_1, unpack_32<true, true>}},
    {10, {"Q2_K", span_size, 84, plain_formats::q2_k, unpack_q2_k}},
    {11, {"Q3_K", span_size, 110, plain_formats::q3_k, unpack_q3_k}},
    {12, {"Q4_K", span_size, 144, plain_formats::q4_k, unpack_k<false>}},
    {13, {"Q5_K", span_size, 176, plain_formats::q5_k, unpack_k<true>}},
    {14, {"Q6_K", span_size, 210, plain_formats::q6_k, unpack_q6_k}},
    {20, {"IQ4_NL", 32, 18, plain_formats::iq4_nl, unpack_32<false, false>}},
    {23, {"IQ4_XS", span_size, 136, plain_formats::iq4_xs, unpack_iq4_xs}},
    {39, {"MXFP4", 32, 17, plain_formats::mxfp4, unpack_mxfp4}},
});

constexpr auto other_types = std::to_array<std::pair<std::uint32_t, std::string_view>>(
    {{9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"},
     {19, "IQ1_S"}, {21, "IQ3_S"}, {22, "IQ2_S"},   {24, "I8"},     {25, "I16"},
     {26, "I32"},   {27, "I64"},   {28, "F64"},     {29, "IQ1_M"},  {34, "TQ1_0"},
     {35, "TQ2_0"}, {40, "NVFP4"}, {41, "Q1_0"},    {42, "Q2_0"},   {43, "F8_E4M3"}});

}  // namespace

const BlockType* find_block_type(std::uint32_t number) {
  for (const auto& [own, type] : block_types) {
    if (own == number) return &type;
  }
  return nullptr;
}

std::string name_of_type(std::uint32_t number) {
  if (const BlockType* type = find_block_type(number)) return std::string(type->name);
  for (const auto& [own, name] : other_types) {
    if (own == number) return std::string(name);
  }
  return fmt::format("number {}", number);
}

std::string describe_supported_types() {
  std::vector<std::string_view> names;
  names.reserve(block_types.size());
  for (const auto& [number, type] : block_types) names.push_back(type.name);
  return fmt::format(
      "Pestle reads {}, so choose a file that is tagged Q2_K, Q3_K_M, IQ4_XS, Q4_K_M, Q5_K_M, Q6_K or Q8_0",
      fmt::join(names, ", "));
}

}  // namespace pestle::gguf
