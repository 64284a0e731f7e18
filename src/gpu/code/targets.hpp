// Which GPUs the kernels are right for, and which embedded code each can run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/kernels/units.hpp"

namespace pestle::gpu {

/// What nvidia.hpp and amd.hpp choose for an architecture. Nothing if it is not supported.
std::optional<MatrixUnit> matrix_unit_of(std::string_view architecture);

/// Names of embedded files, the best first. This build may lack any of them.
std::vector<std::string> code_objects_for(const std::string& target);

}  // namespace pestle::gpu
