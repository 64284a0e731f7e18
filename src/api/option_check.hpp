#pragma once

#include "pestle/model.hpp"

namespace pestle {

/// Refuses options that no model could load with. Loading does so too, but `kind_of` may download first.
void check_options(const LoadOptions& options);

}  // namespace pestle
