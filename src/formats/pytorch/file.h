#pragma once

#include <filesystem>

#include "formats/checkpoint.h"

namespace treadle {

// Maps a dict of tensors that `torch.save` wrote, in the zip layout or the one before it. Tensors
// may share their data.
Checkpoint open_pytorch(const std::filesystem::path& path);

}  // namespace treadle
