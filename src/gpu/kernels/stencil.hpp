// Stencils on 3D grids. A block brings a tile and its halo into LDS once, and every tap reads from there.
#pragma once

#include "gpu/kernels/array_arguments.hpp"
#include "gpu/kernels/boundaries.hpp"

namespace pestle::gpu {

template <int halo>
struct StencilShared {
  static constexpr int width = stencil_tile_width<halo> + 2 * halo;
  static constexpr int edge = stencil_tile_edge + 2 * halo;

  Shared<float, edge * edge * width> points;  ///< [planes][rows][columns]
  /// Where each of those rows and columns comes from, by the boundary rule.
  Shared<Index, edge * edge> row_starts;
  Shared<int, width> columns;
};

template <int halo>
PESTLE_DEVICE void stencil(const StencilArguments& a) {
  using Layout = StencilShared<halo>;
  constexpr int tile_width = stencil_tile_width<halo>;
  constexpr int edge = stencil_tile_edge;
  constexpr int plane = Layout::edge * Layout::width;
  auto& shared = shared_memory<Layout>();
  const auto boundary = static_cast<Boundary>(a.boundary);

  int rest = block_x();
  const auto take = [&](int size, int unit) {
    const int tiles = (size + unit - 1) / unit;
    const int first = rest % tiles * unit;
    rest /= tiles;
    return first;
  };
  const int first_x = take(a.columns, tile_width);
  const int first_y = take(a.rows, edge);
  const int first_z = take(a.planes, edge);
  const auto row_of = [&](Index z, Index y) { return (Index{rest} * a.planes + z) * a.rows + y; };

  if (const int i = thread_index(); i < Layout::edge * Layout::edge) {
    const Index z = bounded(first_z - halo + i / Layout::edge, a.planes, boundary);
    const Index y = bounded(first_y - halo + i % Layout::edge, a.rows, boundary);
    shared.row_starts[i] = z < 0 || y < 0 ? -1 : row_of(z, y) * a.x.stride;
  }
  if (const int i = thread_index(); i < Layout::width)
    shared.columns[i] = static_cast<int>(bounded(first_x - halo + i, a.columns, boundary));
  barrier();

  // Neighbouring threads read neighbouring points, and each has this many loads in flight.
  constexpr int together = 13;
  constexpr int count = Layout::edge * plane;
  PESTLE_ROLLED for (int first = thread_index(); first < count; first += together * block_threads) {
    float loaded[together];
    PESTLE_UNROLL for (int i = 0; i < together; ++i) {
      const Word point = smaller(first + i * block_threads, count - 1);
      const Index start = shared.row_starts[point / Layout::width];
      const int column = shared.columns[point % Layout::width];
      loaded[i] = start < 0 || column < 0 ? a.fill : a.x.first[start + column];
    }
    PESTLE_UNROLL for (int i = 0; i < together; ++i) {
      if (first + i * block_threads < count) shared.points[first + i * block_threads] = loaded[i];
    }
  }
  barrier();

  // A thread takes a point of every plane, so that it reads each tap once for eight points.
  const int x = thread_index() % tile_width;
  if (first_x + x >= a.columns) return;
  for (int y = thread_index() / tile_width; y < edge && first_y + y < a.rows;
       y += block_threads / tile_width) {
    float sums[edge] = {};
    for (int i = 0; i < a.tap_count; ++i) {
      const Tap& tap = a.taps[i];
      const float weight = tap.weight ? tap.weight[0] : 1;
      const int first = (halo + tap.z) * plane + (halo + y + tap.y) * Layout::width + halo + x + tap.x;
      PESTLE_UNROLL for (int z = 0; z < edge; ++z) sums[z] =
          fma(shared.points[first + z * plane], weight, sums[z]);
    }
    PESTLE_UNROLL for (int z = 0; z < edge; ++z) {
      if (first_z + z < a.planes) a.out[row_of(first_z + z, first_y + y)][first_x + x] = sums[z];
    }
  }
}

PESTLE_KERNEL(stencil_halo_1, block_threads, StencilArguments) { stencil<1>(a); }
PESTLE_KERNEL(stencil_halo_2, block_threads, StencilArguments) { stencil<2>(a); }
PESTLE_KERNEL(stencil_halo_4, block_threads, StencilArguments) { stencil<4>(a); }

}  // namespace pestle::gpu
