// Takes all the text through one stage of the model after another, and quantizes each stage's matrices for
// the inputs that they met. Only that stage's weights are in memory.
#pragma once

#include <span>
#include <string_view>

#include "quantizer/work_folder.hpp"
#include "quantizer/workbench.hpp"

namespace pestle::quantizer {

/// The most tokens in one step, and so in one passage.
inline constexpr std::int64_t calibration_step_tokens = 2048;

struct CalibrationPass {
  /// Names its pieces in the work folder. Those that are there already are not made again.
  std::string_view name;
  std::span<const Passage> passages;
  const Widths& widths;
  /// If set, is given what the head multiplies after each token, for some whole passages at a time.
  std::function<void(const ConstRows& hidden)> on_hidden;
};

/// Returns the checkpoint as it would be stored, with the matrices that `widths` names quantized. `teacher`'s
/// plan gives the subject's hidden state.
TensorMap calibrate(const Subject& subject, const TensorMap& checkpoint, Workbench& teacher,
                    const CalibrationPass& pass, const WorkFolder& folder, Algebra& algebra,
                    const Report& report);

}  // namespace pestle::quantizer
