#include "core/platform/write_file.h"

#include <fcntl.h>

#include "core/platform/descriptor.h"
#include "core/platform/files.h"
#include "support/errors.h"
#include "support/file_size_limit.h"
#include "support/scratch.h"

namespace treadle::platform {
namespace {

namespace fs = std::filesystem;
using testing::ScratchFolder;

TEST(WriteFile, ReplacesALinksTargetAndKeepsItsPermissions) {
  const ScratchFolder scratch;
  const fs::path file = scratch.write("file", "a longer old text");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("file", scratch.path() / "link");
  write_file(scratch.path() / "link", "new");
  EXPECT_EQ(read_file(file, 100), "new");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(WriteFile, CreatesTheFileThatALinkPromises) {
  const ScratchFolder scratch;
  fs::create_symlink("file", scratch.path() / "link");
  write_file(scratch.path() / "link", "new");
  EXPECT_EQ(read_file(scratch.path() / "file", 100), "new");
  fs::create_symlink("loop", scratch.path() / "loop");
  EXPECT_ERROR(write_file(scratch.path() / "loop", ""), FileError, "symbolic links");
}

// As /dev/stdout does, when a parent process collects the output in a temporary file.
TEST(WriteFile, KeepsALinkThatLeadsToAnOpenFileWithNoName) {
  const ScratchFolder scratch;
  const fs::path link = scratch.path() / "link";
  const Descriptor file(open(scratch.write("file", "a longer old text").c_str(), O_RDONLY));
  fs::remove(scratch.path() / "file");
  fs::create_symlink("/proc/self/fd/" + std::to_string(file.number()), link);
  write_file(link, "new");
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(read_file(link, 100), "new");
}

TEST(WriteFile, LeavesTheOldFileAndNothingElseWhenSpaceRunsOut) {
  const ScratchFolder scratch;
  const fs::path file = scratch.write("file", "old");
  const auto overflow = [&] {
    const testing::FileSizeLimit limit(10);
    write_file(file, std::string(100, 'x'));
  };
  EXPECT_ERROR(overflow(), FileError, "file: cannot write");
  EXPECT_EQ(read_file(file, 100), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
  EXPECT_ERROR(write_file(scratch.path() / "no/file", ""), NotFoundError, "no/file: cannot write");
}

}  // namespace
}  // namespace treadle::platform
