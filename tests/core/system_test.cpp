// Programs, the environment and file writes.

#include <fcntl.h>
#include <sys/resource.h>

#include <array>
#include <csignal>

#include "core/platform/descriptor.h"
#include "core/platform/environment.h"
#include "core/platform/files.h"
#include "core/platform/process.h"
#include "core/platform/write_file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/variables.h"

namespace treadle::platform {
namespace {

namespace fs = std::filesystem;
using testing::ScopedVariables;
using testing::ScratchFolder;

Command shell(const std::string& script) {
  return {.program = "/bin/sh", .arguments = {"-c", script}};
}

std::string output_of(Process& process) {
  std::string output;
  std::array<char, 1000> buffer{};
  while (const size_t count = process.read(std::as_writable_bytes(std::span(buffer)))) {
    output.append(buffer.data(), count);
  }
  return output;
}

TEST(Process, PassesArgumentsAsTheyAreAndAddsVariables) {
  ScopedVariables variables;
  variables.set("KEPT", "kept");
  variables.set("REPLACED", "old");
  Command command = shell(R"(printf '%s|' "$0" "$KEPT" "$REPLACED"; cat)");
  command.arguments.emplace_back("a b; $(c) *");
  command.environment["REPLACED"] = "new";
  Process process(command);
  EXPECT_EQ(output_of(process), "a b; $(c) *|kept|new|");
  EXPECT_EQ(process.wait(), 0);
}

TEST(Process, ServesBothStreamsBeyondAnyPipesCapacity) {
  Process process(
      shell("head -c 300000 /dev/zero >&2; head -c 300000 /dev/zero; echo last >&2; exit 3"));
  EXPECT_TRUE(output_of(process) == std::string(300000, '\0'));
  EXPECT_EQ(process.wait(), 3);
  EXPECT_EQ(process.error_tail(), std::string(Process::error_tail_bytes - 5, '\0') + "last");
}

TEST(Process, ReadsItsInputFromAnOpenFile) {
  const ScratchFolder scratch;
  const Descriptor file(open(scratch.write("input", "words").c_str(), O_RDONLY | O_CLOEXEC));
  Command command = shell("cat");
  command.input_descriptor = file.number();
  Process process(command);
  EXPECT_EQ(output_of(process), "words");
}

TEST(Process, ReportsAFatalSignalAndAMissingProgram) {
  EXPECT_EQ(Process(shell("kill -TERM $$")).wait(), 128 + SIGTERM);
  EXPECT_ERROR(Process({.program = "/no/such"}).wait(), NotFoundError, "/no/such: cannot start");
}

TEST(Process, IsKilledAndReapedWhenDestroyed) {
  int id = 0;
  {
    Process process(shell("echo $$; exec sleep 1000 >&-"));
    id = std::stoi(output_of(process));
    EXPECT_EQ(kill(id, 0), 0);
  }
  EXPECT_EQ(kill(id, 0), -1);
}

TEST(FindProgram, LooksBesideTheExecutableThenAtExecutableFilesOnPath) {
  const ScratchFolder scratch;
  const fs::path self = fs::read_symlink("/proc/self/exe");
  scratch.write("first/tool", "");
  fs::permissions(scratch.write("second/tool", ""), fs::perms::owner_all);
  fs::permissions(scratch.write("first" / self.filename(), ""), fs::perms::owner_all);
  ScopedVariables variables;
  variables.set("PATH", scratch.path().string() + "/first::" + scratch.path().string() + "/second");
  EXPECT_EQ(find_program("tool"), scratch.path() / "second/tool");
  EXPECT_EQ(find_program(self.filename().string()), self);
  EXPECT_FALSE(find_program("absent"));
}

TEST(Environment, ReadsFlagsAndTakesEmptyForUnset) {
  ScopedVariables variables;
  for (const char* value : {"1", "ON", "Yes", "true"}) {
    variables.set("FLAG", value);
    EXPECT_TRUE(environment_flag("FLAG")) << value;
  }
  variables.set("FLAG", "0");
  EXPECT_FALSE(environment_flag("FLAG"));
  variables.set("FLAG", "");
  EXPECT_FALSE(environment_variable("FLAG"));
}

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
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit tight{10, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_ERROR(write_file(file, std::string(100, 'x')), FileError, "file: cannot write");
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(read_file(file, 100), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
  EXPECT_ERROR(write_file(scratch.path() / "no/file", ""), NotFoundError, "no/file: cannot write");
}

}  // namespace
}  // namespace treadle::platform
