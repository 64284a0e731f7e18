// Finds how a call is written, from what a template writes for samples.
#pragma once

#include <optional>
#include <string>

#include "text/dialects/reply_form.hpp"

namespace pestle::text {

/// The syntax of the probe's arguments in `sample`, which has one call.
struct SampleArguments {
  std::string text;  ///< As they stand there.
  ArgumentSyntax syntax = ArgumentSyntax::json;
  ArgumentTags tags;
};
std::optional<SampleArguments> find_sample_arguments(const std::string& sample);

/// The object around the first `Slot::arguments`, if it also has the name.
std::optional<Envelope> find_envelope(const Pattern& sample);
/// With each such object as just that slot.
Pattern without_envelopes(Pattern sample);

}  // namespace pestle::text
