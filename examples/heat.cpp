// Heat spreads through a cube whose walls are held at zero: a 7-point stencil, run step after step.
//
//   example_heat [EDGE [STEPS]]
#include <cmath>
#include <cstdio>
#include <numbers>
#include <pestle/graph.hpp>
#include <string>

namespace graph = pestle::graph;

int main(int argc, char** argv) try {
  const std::int64_t edge = argc > 1 ? std::stol(argv[1]) : 127;
  const int steps = argc > 2 ? std::stoi(argv[2]) : 200;
  constexpr float rate = 0.125F;  // The method is stable up to a sixth.

  const std::vector<float> laplacian{0, 0, 0, 0, 1,  0, 0, 0, 0,  //
                                     0, 1, 0, 1, -6, 1, 0, 1, 0,  //
                                     0, 0, 0, 0, 1,  0, 0, 0, 0};
  const graph::Array u = graph::input("temperature", {edge, edge, edge});
  auto step = graph::Program::compile(
      {u}, {u + rate * stencil(u, laplacian, {1, 1, 1}, graph::Boundary::constant, 0)});

  // Half a sine wave along each axis keeps its shape, and fades by a known factor.
  const double angle = std::numbers::pi / static_cast<double>(edge + 1);
  const auto wave = [&](std::int64_t index) {
    return std::sin(angle * static_cast<double>(index % edge + 1));
  };
  std::vector<float> now(u.size());
  for (std::int64_t i = 0; i < u.size(); ++i)
    now[i] = static_cast<float>(wave(i) * wave(i / edge) * wave(i / edge / edge));
  const std::int64_t middle = edge / 2 * (edge * edge + edge + 1);
  const double expected = now[middle] * std::pow(1 - 6 * rate * (1 - std::cos(angle)), steps);

  std::vector<float> next(u.size());
  for (int i = 0; i < steps; ++i) {
    step.run({now}, {next});
    now.swap(next);
  }
  std::printf("the middle is at %.6f, and should be at %.6f\n", now[middle], expected);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
