#pragma once

#include <nanobind/nanobind.h>

namespace pestle::python {

/// What pestle.graph is made of.
void bind_graph(nanobind::module_& module);

}  // namespace pestle::python
