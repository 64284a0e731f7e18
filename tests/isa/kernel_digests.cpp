// `kernel_digests ISA` runs every kernel and prints digests of the results, to be compared between builds. It
// takes the instruction set on trust; `auto` prints the one that would be chosen instead.
#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <string_view>

#include "blas/dense/products.hpp"
#include "blas/product.hpp"
#include "compiler/compile.hpp"
#include "cpu/cpu_device.hpp"
#include "engine/executor.hpp"
#include "engine/scheduler.hpp"
#include "ir/ops.hpp"
#include "ir/ops/causal_convolution.hpp"
#include "ir/ops/experts.hpp"
#include "ir/ops/linear.hpp"
#include "ir/ops/recurrence.hpp"
#include "ir/ops/rope.hpp"
#include "support/random_blocks.hpp"
#include "support/regions.hpp"

namespace pestle {
namespace {

using device::CacheType;
using ir::Value;

constexpr int vocabulary = 530;
constexpr int width = 70;

/// SIMDe cannot stand in for generated code.
bool is_real(Isa isa) { return std::ranges::count(supported_isas(), isa) > 0; }

/// Values that are the same with any standard library.
class Numbers {
 public:
  std::uint32_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::uint32_t>(state_ >> 40);
  }

  std::vector<float> floats(std::int64_t count, float scale = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = (static_cast<float>(next()) * 0x1p-23F - 1) * scale;
    return values;
  }

  Value matrix(std::int64_t rows, std::int64_t columns, DType type = DType::f32) {
    auto values = std::make_shared<std::vector<float>>(floats(rows * columns, 0.25F));
    for (std::size_t i = 0; type != DType::f32 && i < values->size(); ++i) {
      const float value = (*values)[i];
      const std::uint16_t bits =
          type == DType::f16 ? to_half(value).bits : std::bit_cast<std::uint32_t>(value) >> 16;
      std::memcpy(reinterpret_cast<std::byte*>(values->data()) + 2 * i, &bits, 2);
    }
    const MatrixView view{type, reinterpret_cast<const std::byte*>(values->data()), rows, columns, columns};
    return make(ir::Op::constant, {}, ir::Constant{view, nullptr, values});
  }

 private:
  std::uint64_t state_ = 1;
};

class Digest {
 public:
  void add(std::span<const float> values) {
    for (const float value : values) {
      if (std::isnan(value)) throw Error("a result is NaN");
      hash_ = (hash_ ^ std::bit_cast<std::uint32_t>(value)) * 0x100000001b3U;
    }
  }

  void print(const std::string& name) const { std::puts(fmt::format("{}: {:016x}", name, hash_).c_str()); }

 private:
  std::uint64_t hash_ = 0xcbf29ce484222325U;
};

/// One layer with every kind of kernel, weight type and activation, at sizes that leave every kind of tail.
Value make_layer(std::int64_t head_size) {
  Numbers numbers;
  const auto dense = [&](const Value& x, std::int64_t outputs, DType type) {
    return linear(x, numbers.matrix(outputs, x->shape.columns, type));
  };
  const Value embedded = gather(numbers.matrix(vocabulary, width), input(ir::Input::token_ids));
  const Value x = embedded / sqrt(row_sum(embedded * embedded) / ir::scalar(width));
  const Value frequencies = numbers.matrix(1, head_size / 2);
  const Value angles = to_float(input(ir::Input::positions)) * frequencies;
  const Value heads = dense(x, 3 * head_size, DType::f16);
  const Value normed = heads / sqrt(head_sum(heads * heads, head_size)) * numbers.matrix(1, head_size);
  const Value queries = rope(activate(Activation::tanh, normed), cos(angles), sin(angles));
  const Value keys = rope(dense(x, head_size, DType::f16), cos(angles), sin(angles));
  const Value mixed =
      attention(queries, keys, dense(x, head_size, DType::f16), {0, head_size, 0.2F, /*window=*/270});
  Value attended = x + dense(mixed, width, DType::f32);
  for (const int layer : {0, 1}) {
    const Value inputs = dense(attended, 10 + 2 * 75, DType::f32);
    const Value smooth =
        causal_convolution(inputs, numbers.matrix(3, 160), nullptr, {layer, Activation::tanh});
    const Value gates = activate(Activation::sigmoid, dense(x, 2, DType::f32));
    const Value read = ir::recurrence({slice(smooth, {0, 5}), slice(smooth, {5, 10}),
                                       slice(smooth, {10, 160}), gates, gates * ir::scalar(0.25F)},
                                      {layer, 5, layer == 0});
    attended = attended + dense(read, width, DType::f32);
  }
  const Value gate = activate(Activation::silu, dense(attended, 41, DType::bf16));
  const Value gated = gate * dense(attended, 41, DType::bf16);
  const Value bias = numbers.matrix(1, width);
  const Value hidden = activate(Activation::gelu, dense(gated, width, DType::bf16) + bias);
  std::vector<ir::Expert> networks(3);
  for (ir::Expert& expert : networks)
    expert = {numbers.matrix(9, width), numbers.matrix(9, width), numbers.matrix(width, 9)};
  const Value routed =
      experts(hidden, route(dense(hidden, 3, DType::f32), {.chosen = 2}), networks, {Activation::silu});
  const Value last = activate(Activation::gelu_tanh, routed - attended);
  return dense(gather(last, input(ir::Input::output_indices)), vocabulary, DType::f32);
}

void digest_layer(Isa isa, int bits, CacheType cache, std::int64_t head_size) {
  cpu::CpuDevice device({.isa = isa, .threads = 2, .jit = is_real(isa)});
  engine::Executor executor(device, compiler::compile(make_layer(head_size), device, {64, 64, cache, bits}),
                            40, {});
  engine::Scheduler scheduler(executor.capacity());
  Numbers numbers;
  Digest digest;
  engine::Sequence& sequence = scheduler.add(std::vector<TokenId>{1}, 0, 512);
  // Every tile height, then past the end of a softmax block.
  for (const int tokens : {0, 1, 2, 3, 4, 5, 6, 7, 13, 64, 64, 64, 40, 1, 2}) {
    for (int i = 0; i < tokens; ++i)
      sequence.tokens.push_back(static_cast<TokenId>(numbers.next() % vocabulary));
    const std::int64_t best = tokens == 1 ? 1 : 0;
    scheduler.plan();
    digest.add(executor.run(scheduler.take_batch(), best));
  }
  digest.print(
      fmt::format("layer, {} bits, cache type {}, heads of {}", bits, static_cast<int>(cache), head_size));
}

/// Attention without a cache, over texts that leave every kind of tail, and what follows it in an encoder.
void digest_encoder(Isa isa, bool causal, std::int64_t head_size, int bits = 0) {
  Numbers numbers;
  const auto rows = [&] {
    return gather(numbers.matrix(vocabulary, 2 * head_size), input(ir::Input::token_ids));
  };
  const Value queries = rows();
  const Value keys = rows();
  const Value mixed =
      attention(queries, keys, rows(), {.head_size = head_size, .scale = 20, .causal = causal});
  const Value pooled =
      pool(activate(Activation::tanh, mixed * ir::scalar(4)), {ir::Pooling::weighted_mean, ir::Pooling::max});
  const Value graph = activate(Activation::sigmoid, pooled) * pooled;
  cpu::CpuDevice device({.isa = isa, .threads = 2, .jit = is_real(isa)});
  engine::Executor executor(
      device, compiler::compile(graph, device, {.weight_bits = bits, .whole_sequences = true}), 0, {});
  engine::Batch batch({});
  for (const int tokens : {1, 2, 3, 7, 9, 21, 270}) {
    batch.output_indices.push_back(static_cast<std::int32_t>(batch.token_ids.size()));
    batch.segments.push_back({.first_token = batch.output_indices.back(), .tokens = tokens});
    for (int i = 0; i < tokens; ++i)
      batch.token_ids.push_back(static_cast<TokenId>(numbers.next() % vocabulary));
  }
  Digest digest;
  digest.add(executor.run(batch));
  digest.print(fmt::format("encoder, heads of {}", head_size));
}

/// Shapes that take each of the dense products' methods, in every layout.
void digest_dense(Isa isa) {
  using blas::Layout;
  constexpr std::int64_t shapes[][3] = {{7, 9, 11},     {1, 150, 300},  {150, 1, 300},
                                        {13, 210, 290}, {210, 13, 290}, {100, 83, 270}};
  blas::dense::Team team(isa, 2);
  Numbers numbers;
  Digest digest;
  for (const auto& [m, n, k] : shapes) {
    const std::vector<float> a = numbers.floats(m * k);
    const std::vector<float> b = numbers.floats(k * n);
    std::vector<float> c = numbers.floats(m * n);
    for (const Layout first : {Layout::row_major, Layout::column_major}) {
      for (const Layout second : {Layout::row_major, Layout::column_major}) {
        blas::dense::gemm({{a.data(), m, k, first}, {b.data(), k, n, second}, {c.data(), m, n}, 1.5F, 0.5F},
                          team);
        digest.add(c);
      }
      blas::dense::gemv({{a.data(), m, k, first}, {b.data(), k}, {c.data(), m}, 1.5F, 0.5F}, team);
      digest.add(c);
    }
  }
  digest.print("dense products");
}

void digest_plain(Isa isa) {
  constexpr std::int64_t outputs = 37;
  constexpr std::int64_t inputs = 290;
  ThreadPool pool(1);
  Numbers numbers;
  Digest digest;
  std::vector formats(plain_formats::all.begin(), plain_formats::all.end());
  formats.push_back(fp8_format);
  for (const WeightFormat& format : formats) {
    test::RandomBlocks blocks(format, outputs, 2, [&] { return numbers.next(); });
    const blas::PackedMatrix weights = blocks.pack(blocks.with_columns({0, inputs}));
    for (const std::int64_t rows : {1, 2, 7, 11}) {
      const std::vector<float> x = numbers.floats(rows * inputs);
      std::vector<float> out(rows * outputs);
      std::vector<blas::InputGroup> groups(rows * weights.layout.input_room());
      blas::multiply({.rows = rows,
                      .x = x.data(),
                      .x_stride = inputs,
                      .weights = weights,
                      .out = out.data(),
                      .out_stride = outputs,
                      .groups = groups.data(),
                      .pairs_steps = rows != 7},
                     isa, pool);
      digest.add(out);
    }
  }
  digest.print("plain formats");
}

void digest_regions(Isa isa) {
  const std::string wanted = environment("PESTLE_RANDOM_REGIONS");
  Digest digest;
  for (int seed = 0; seed < (wanted.empty() ? 100 : std::stoi(wanted)); ++seed) {
    const auto [values, was_generated] =
        test::run_last_region(test::RandomRegion(seed).graph(), isa, is_real(isa));
    if (was_generated != (isa != Isa::portable && is_real(isa))) throw Error("a region ran the wrong way");
    digest.add(values);
  }
  // As arrays too large for the caches are run.
  const device::Operand row{.stride = 212, .columns = 212};
  const cpu::RowFunction logarithm({{row}, {{.op = ir::Op::log, .operands = {0}, .columns = row.columns}}},
                                   row, {.prefetched = {0}, .bypasses_caches = true, .is_sequential = true},
                                   isa, is_real(isa));
  std::vector<float> in(2 * row.stride);
  std::vector<float> out(in.size());
  std::vector<float> workspace(logarithm.workspace_bytes());
  std::iota(in.begin(), in.end(), 0.5F);
  logarithm(2, std::array{in.data(), out.data()}, workspace.data());
  digest.add(out);
  digest.print("regions");
}

void digest_all(Isa isa) {
  digest_regions(isa);
  digest_dense(isa);
  digest_plain(isa);
  digest_encoder(isa, false, 32);
  digest_encoder(isa, true, 11);
  digest_encoder(isa, false, 22, 8);
  digest_layer(isa, 0, CacheType::f32, 22);
  digest_layer(isa, 0, CacheType::q8, 38);
  digest_layer(isa, 8, CacheType::f16, 64);
  digest_layer(isa, 4, CacheType::q8, 64);
}

}  // namespace
}  // namespace pestle

int main(int argc, char** argv) {
  using pestle::Isa;
  const std::string_view name = argc == 2 ? argv[1] : "";
  try {
    if (name == "auto") return std::puts(std::string(name_of(pestle::choose_isa(name))).c_str()) < 0 ? 1 : 0;
    for (const Isa isa : {Isa::portable, Isa::avx2, Isa::avxvnni, Isa::avx512, Isa::neon}) {
      if (name != name_of(isa)) continue;
      pestle::digest_all(isa);
      return 0;
    }
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
  }
  return 1;
}
