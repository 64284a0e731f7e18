// How a transcript crosses into Python.
#pragma once

#include <string>

#include "pestle/speech.hpp"

namespace pestle {

std::string transcript_json(const Transcript& transcript);

}  // namespace pestle
