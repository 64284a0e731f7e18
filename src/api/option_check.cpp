#include "api/option_check.hpp"

#include "api/model_compilation.hpp"

namespace pestle {

void check_options(const LoadOptions& options) { open_device(options); }

}  // namespace pestle
