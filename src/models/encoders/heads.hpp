#pragma once

#include "formats/config.hpp"
#include "models/encoders/body.hpp"

namespace pestle::models {

/// What the classifier that `architectures` names is for, if Pestle runs it.
TaskHead::Labels labels_of_architecture(const Config& config);

/// Throws, naming what the model is, if `architectures` says that it was trained with a head for some task.
/// Its body would load all the same, and give text or embeddings that mean nothing.
void refuse_task_head(const Config& config);

}  // namespace pestle::models
