#pragma once

#include "formats/config.hpp"

namespace pestle::models {

/// Throws, naming what the model is, if `architectures` says that it was trained with a head that Pestle does
/// not run. Its body would load all the same, and give text or embeddings that mean nothing.
void refuse_task_head(const Config& config);

}  // namespace pestle::models
