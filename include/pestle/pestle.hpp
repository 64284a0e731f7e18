// Pestle's whole C++ interface.
#pragma once

#include "pestle/common.hpp"
#include "pestle/model.hpp"
#include "pestle/storage.hpp"
#include "pestle/tokenizer.hpp"
