// From a vision tower to its two plans.
#pragma once

#include <cstdint>
#include <filesystem>

#include "compiler/plan.hpp"
#include "models/towers/tower.hpp"
#include "pestle/model.hpp"

namespace pestle {

struct CompiledTower {
  compiler::Plan body;
  compiler::Plan connector;
};

/// For a tile that gives so many rows. It reads no weights.
CompiledTower compile_tower(const models::Tower& tower, const std::filesystem::path& model, std::int64_t rows,
                            const device::Device& device, const LoadOptions& options);

}  // namespace pestle
