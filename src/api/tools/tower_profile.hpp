#pragma once

#include <string_view>

#include "pestle/model.hpp"
#include "tune/profile.hpp"

namespace pestle {

/// Times the model's vision tower on the first tile of a picture, which is a file's bytes.
tune::Profile profile_tower(std::string_view model, std::string_view picture, const LoadOptions& options,
                            int repetitions);

}  // namespace pestle
