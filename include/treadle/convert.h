#pragma once

#include <filesystem>
#include <string>

#include "treadle/options.h"

#pragma GCC visibility push(default)
namespace treadle {

// Saves `model` in `options.compute_type`, as a folder that every task loads quickly, on any CPU,
// with the results that the original gives in that type. `output` must be absent or an empty
// folder, and stays so if the call fails or is cancelled. The monitor's progress counts parameters.
// An adapter in `options` is merged into the saved weights. It runs on the CPU, whatever the
// device in `options`, and the folder serves GPUs too.
void convert(const std::string& model, const std::filesystem::path& output,
             const ModelOptions& options = {}, const Monitor& monitor = {});

}  // namespace treadle
#pragma GCC visibility pop
