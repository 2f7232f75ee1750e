#include "core/platform/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "core/platform/writing.h"

namespace treadle::platform {
namespace {

// Repeats a read that a signal interrupted, and returns its byte count.
size_t read_retrying(FunctionRef<ssize_t()> call, const std::string& name) {
  ssize_t count = call();
  while (count < 0 && errno == EINTR) count = call();
  if (count < 0) fail_on_file(name, "read", errno);
  return count;
}

}  // namespace

InputFile InputFile::open(const std::filesystem::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) fail_on_file(path, "open", errno);
  if (S_ISREG(status.st_mode)) return {std::move(file), path, status.st_size};
  if (S_ISDIR(status.st_mode)) fail_on_file(path, "read", EISDIR);
  if (!S_ISFIFO(status.st_mode)) fail<FileError>("{}: not a file or a pipe", path.string());
  const auto read_pipe = [&](std::span<std::byte> buffer) {
    return read_retrying([&] { return read(file.number(), buffer.data(), buffer.size()); }, path);
  };
  return copy_of(read_pipe, path);
}

InputFile InputFile::copy_of(FunctionRef<size_t(std::span<std::byte>)> read, std::string name) {
  const std::string folder = environment_variable("TMPDIR").value_or("/tmp");
  const std::string action = fmt::format("keep a copy in {} (TMPDIR names another folder)", folder);
  std::string path = folder + "/treadle-XXXXXX";
  Descriptor copy(mkostemp(path.data(), O_CLOEXEC));
  if (!copy.is_open()) fail_on_file(name, action, errno);
  unlink(path.c_str());

  std::vector<std::byte> buffer(size_t{1} << 16);
  int64_t size = 0;
  while (const size_t count = read(buffer)) {
    if (count > buffer.size()) {
      fail<ArgumentError>("{}: read {} bytes into a buffer of {}", name, count, buffer.size());
    }
    const std::string_view bytes(reinterpret_cast<const char*>(buffer.data()), count);
    if (const int reason = write_all(copy.number(), bytes)) fail_on_file(name, action, reason);
    size += static_cast<int64_t>(count);
  }
  return {std::move(copy), std::move(name), size};
}

std::string InputFile::read_at(int64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  const auto read = [&] { return pread(descriptor_.number(), bytes.data(), count, offset); };
  bytes.resize(read_retrying(read, name_));
  return bytes;
}

int InputFile::rewound_descriptor() const {
  if (lseek(descriptor_.number(), 0, SEEK_SET) != 0) fail_on_file(name_, "read", errno);
  return descriptor_.number();
}

}  // namespace treadle::platform
