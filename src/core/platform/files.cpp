#include "core/platform/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/platform/descriptor.h"
#include "core/platform/memory.h"

namespace treadle::platform {
namespace {

class MappedStorage final : public Storage {
 public:
  MappedStorage(std::byte* data, int64_t bytes) : Storage(data, bytes, {}, false) {}
  ~MappedStorage() override {
    if (bytes() > 0) munmap(data(), bytes());
  }

  // Reading one byte may map all of the huge page around it, so the range grows to whole ones.
  void done_reading(const std::byte* begin, int64_t count) const override {
    const int64_t offset = begin - data();
    const int64_t first = offset - offset % huge_page_bytes;
    const int64_t end = std::min(round_up(offset + count, huge_page_bytes), bytes());
    evict_mapped_pages(data() + first, end - first);
  }
};

}  // namespace

void fail_on_file(const std::filesystem::path& path, std::string_view action, int error_number) {
  const std::string message = fmt::format("{}: cannot {}: {}", path.string(), action,
                                          std::generic_category().message(error_number));
  if (error_number == ENOENT) throw NotFoundError(message);
  throw FileError(message);
}

std::shared_ptr<Storage> map_file(const std::filesystem::path& path) {
  // Non-blocking, so that a named pipe is refused and not waited for.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) fail_on_file(path, "open", errno);
  if (!S_ISREG(status.st_mode)) fail<FileError>("{}: not a regular file", path.string());
  void* data = status.st_size > 0
                   ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0)
                   : nullptr;
  if (data == MAP_FAILED) fail_on_file(path, "map", errno);
  return std::make_shared<MappedStorage>(static_cast<std::byte*>(data), status.st_size);
}

void check_file_size(int64_t bytes, int64_t max_bytes, const std::string& origin) {
  if (bytes <= max_bytes) return;
  fail<FormatError>("{}: the file has {} bytes, and the limit is {}", origin, bytes, max_bytes);
}

std::string read_file(const std::filesystem::path& path, int64_t max_bytes) {
  const std::shared_ptr<Storage> file = map_file(path);
  check_file_size(file->bytes(), max_bytes, path.string());
  const auto* text = reinterpret_cast<const char*>(file->data());
  return {text, text + file->bytes()};
}

}  // namespace treadle::platform
