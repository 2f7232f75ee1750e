#include "core/errors.h"
#include "core/platform/files.h"
#include "treadle/data.h"

namespace treadle::data {

Tensor read_tokens(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const int64_t width = size_of(DType::uint32);
  if (file->bytes() % width != 0) {
    fail<FormatError>("{}: {} bytes are no whole number of 32-bit ids; it may be truncated",
                      path.string(), file->bytes());
  }
  return Tensor::over(file, 0, {file->bytes() / width}, DType::uint32);
}

}  // namespace treadle::data
