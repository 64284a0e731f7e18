// Pestle's whole C++ interface, except blas.hpp, which has a library of its own.
#pragma once

#include "pestle/common.hpp"
#include "pestle/encoder.hpp"
#include "pestle/graph.hpp"
#include "pestle/machine.hpp"
#include "pestle/model.hpp"
#include "pestle/quantize.hpp"
#include "pestle/service.hpp"
#include "pestle/speech.hpp"
#include "pestle/storage.hpp"
#include "pestle/tokenizer.hpp"
