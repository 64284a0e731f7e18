#pragma once

#include <memory>

#include "models/towers/tower.hpp"

namespace pestle::models {

std::unique_ptr<Tower> gemma3_tower(const PictureSettings& settings);
std::unique_ptr<Tower> gemma4_tower(const PictureSettings& settings);
std::unique_ptr<Tower> idefics3_tower(const PictureSettings& settings);
std::unique_ptr<Tower> qwen3_5_tower(const PictureSettings& settings);
std::unique_ptr<Tower> qwen3_vl_tower(const PictureSettings& settings);

}  // namespace pestle::models
