// Keeps a run from writing over a file that it reads, by whatever name or link.
#pragma once

#include <filesystem>

namespace pestle::cli {

/// From now on, opening an output for reading is refused. Inputs are noted as they are opened, so that no
/// command has to list those of its model, adapter or tokenizer.
void watch_inputs();

/// Refuses `destination` if the run has read it, or writes it already. `name` is what the user called it.
void add_output(const std::filesystem::path& destination, const std::filesystem::path& name);

/// For an input that is read while results are printed, which would then come back as input without end.
void refuse_if_standard_output(int descriptor, const std::filesystem::path& name);

}  // namespace pestle::cli
