#pragma once

#include <string>

#include "pestle/common.hpp"

namespace pestle::hub {

struct AccessToken {
  std::string value;   ///< Empty if none is to be sent.
  std::string advice;  ///< What to do if the Hub denies access.
};

/// The token that huggingface_hub would send.
AccessToken choose_token(const Observer& observer);

}  // namespace pestle::hub
