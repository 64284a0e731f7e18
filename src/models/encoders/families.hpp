// One pure function for each family of encoders, from its config and weights to its graph.
#pragma once

#include "models/encoders/body.hpp"

namespace pestle::models {

EncoderBody bert(const Config& config, const Weights& root, const TaskHead& head);
EncoderBody distilbert(const Config& config, const Weights& root, const TaskHead& head);
EncoderBody modernbert(const Config& config, const Weights& root, const TaskHead& head);
EncoderBody mpnet(const Config& config, const Weights& root, const TaskHead& head);
EncoderBody nomic_bert(const Config& config, const Weights& root, const TaskHead& head);
EncoderBody roberta(const Config& config, const Weights& root, const TaskHead& head);

}  // namespace pestle::models
