#include "graph.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "conversions.hpp"
#include "gil.hpp"
#include "pestle/graph.hpp"
#include "task.hpp"

namespace pestle::python {
namespace {

using graph::Array;
using graph::Pair;
using Arrays = std::vector<Array>;
using Buffer = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

/// The task that compiles it keeps a share.
struct ProgramHandle {
  std::shared_ptr<graph::Program> program;
};

template <class T>
std::span<const T> values_of(const Buffer& buffer) {
  if (buffer.dtype() != nb::dtype<T>()) throw nb::type_error("an array must hold float32 or int32");
  return {static_cast<const T*>(buffer.data()), buffer.size()};
}

bool holds_floats(const Buffer& buffer) { return buffer.dtype() == nb::dtype<float>(); }

std::vector<graph::Values> to_values(const std::vector<Buffer>& buffers) {
  std::vector<graph::Values> values;
  values.reserve(buffers.size());
  for (const Buffer& each : buffers)
    values.push_back(holds_floats(each) ? graph::Values(values_of<float>(each))
                                        : values_of<std::int32_t>(each));
  return values;
}

Array constant(const Buffer& buffer, const graph::Shape& shape) {
  const auto copy = [](auto values) { return std::vector(values.begin(), values.end()); };
  return holds_floats(buffer) ? graph::constant(copy(values_of<float>(buffer)), shape)
                              : graph::indices(copy(values_of<std::int32_t>(buffer)), shape);
}

Task load_weights(const nb::bytes& source) {
  return Task([source = from_bytes(source)](const CancelFlag& cancel) {
    return [weights = graph::load_weights(source, Task::observer(cancel))] {
      nb::dict named;
      for (const auto& [name, array] : weights) named[to_str(name)] = Array(array);
      return named;
    };
  });
}

Task compile(Arrays inputs, Arrays outputs, const nb::dict& options) {
  return Task([inputs = std::move(inputs), outputs = std::move(outputs),
               load = to_load_options(options)](const CancelFlag& cancel) mutable {
    load.observer = Task::observer(cancel);
    return [program = std::make_shared<graph::Program>(graph::Program::compile(inputs, outputs, load))] {
      return nb::cast(ProgramHandle{program});
    };
  });
}

void run(const ProgramHandle& self, const std::vector<Buffer>& inputs, const std::vector<Floats>& outputs) {
  const std::vector<graph::Values> values = to_values(inputs);
  std::vector<std::span<float>> results;
  results.reserve(outputs.size());
  for (const Floats& each : outputs) results.emplace_back(each.data(), each.size());
  without_gil([&] { self.program->run(values, results); });
}

nb::tuple profile(const ProgramHandle& self, const std::vector<Buffer>& inputs, int repetitions) {
  const std::vector<graph::Values> values = to_values(inputs);
  const auto [table, json, trace, html] =
      without_gil([&] { return self.program->profile(values, repetitions); });
  return nb::make_tuple(to_str(table), to_str(json), to_str(trace), to_str(html));
}

void bind_elementwise(nb::class_<Array>& array) {
  using Binary = Array (*)(const Array&, const Array&);
  using Unary = Array (*)(const Array&);
  for (const auto& [name, function] : std::initializer_list<std::pair<const char*, Binary>>{
           {"add", graph::operator+},      {"subtract", graph::operator-}, {"multiply", graph::operator*},
           {"divide", graph::operator/},   {"maximum", graph::maximum},    {"minimum", graph::minimum},
           {"matmul", graph::matmul}}) {
    array.def(name, function);
  }
  for (const auto& [name, function] :
       std::initializer_list<std::pair<const char*, Unary>>{{"abs", graph::abs},
                                                            {"sqrt", graph::sqrt},
                                                            {"exp", graph::exp},
                                                            {"log", graph::log},
                                                            {"sin", graph::sin},
                                                            {"cos", graph::cos},
                                                            {"sigmoid", graph::sigmoid},
                                                            {"tanh", graph::tanh},
                                                            {"relu", graph::relu},
                                                            {"silu", graph::silu}}) {
    array.def(name, function);
  }
  array.def("gelu", graph::gelu);
}

/// Optional operands come as lists, of one or none.
std::optional<Array> first_of(const Arrays& given) {
  return given.empty() ? std::nullopt : std::optional(given[0]);
}

void bind_layers(nb::class_<Array>& array) {
  array.def("softmax", graph::softmax)
      .def("log_softmax", graph::log_softmax)
      .def("batch_norm", graph::batch_norm)
      .def("linear", [](const Array& x, const Array& weight,
                        const Arrays& bias) { return linear(x, weight, first_of(bias)); })
      .def("layer_norm",
           [](const Array& x, const Arrays& weight, const Arrays& bias, float epsilon) {
             return layer_norm(x, first_of(weight), first_of(bias), epsilon);
           })
      .def("rms_norm", [](const Array& x, const Arrays& weight,
                          float epsilon) { return rms_norm(x, first_of(weight), epsilon); })
      .def("conv2d",
           [](const Array& x, const Array& weight, const Arrays& bias, Pair stride, Pair padding,
              Pair dilation, std::int64_t groups) {
             return conv2d(x, weight, first_of(bias), {stride, padding, dilation, groups});
           })
      .def("max_pool2d", [](const Array& x, Pair size, Pair stride,
                            Pair padding) { return max_pool2d(x, {size, stride, padding}); })
      .def("avg_pool2d", [](const Array& x, Pair size, Pair stride,
                            Pair padding) { return avg_pool2d(x, {size, stride, padding}); })
      .def("shift",
           [](const Array& x, const graph::Shape& offsets, int boundary, float fill) {
             return shift(x, offsets, static_cast<graph::Boundary>(boundary), fill);
           })
      .def("stencil", [](const Array& x, const std::vector<float>& weights, const graph::Shape& halo,
                         int boundary, float fill) {
        return stencil(x, weights, halo, static_cast<graph::Boundary>(boundary), fill);
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Array> array(module, "Array");
  array.def("shape", &Array::shape)
      .def("holds_integers", [](const Array& x) { return x.type() == graph::Type::int32; })
      .def("reshape", graph::reshape)
      .def("transpose", graph::transpose)
      .def("slice", graph::slice)
      .def("pad", graph::pad)
      .def("gather", graph::gather);
  for (const auto& [name, function] :
       {std::pair{"sum", &graph::sum}, {"mean", &graph::mean}, {"max", &graph::max}, {"min", &graph::min}}) {
    array.def(name, [reduce = function](const Array& x, const graph::Axes& axes, bool keep) {
      return reduce(x, axes, keep);
    });
  }
  bind_elementwise(array);
  bind_layers(array);
  nb::class_<ProgramHandle>(module, "Program")
      .def("run", run, nb::arg().noconvert(), nb::arg().noconvert())
      .def("profile", profile)
      .def("explain",
           [](const ProgramHandle& self, bool full) { return to_str(self.program->explain(full)); })
      .def("emit", [](const ProgramHandle& self,
                      const std::string& language) { return to_str(self.program->emit(language)); })
      .def("explain_as_json",
           [](const ProgramHandle& self) { return to_str(self.program->explain_as_json()); });
  module.def("input", [](std::string name, graph::Shape shape, bool integers) {
    return graph::input(std::move(name), std::move(shape),
                        integers ? graph::Type::int32 : graph::Type::float32);
  });
  module.def("constant", constant);
  module.def("concatenate", graph::concatenate);
  module.def("load_weights", load_weights);
  module.def("compile", compile);
}

}  // namespace pestle::python
