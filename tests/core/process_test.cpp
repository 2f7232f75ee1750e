// Other programs: finding them, running them, and their environment.

#include "core/platform/process.h"

#include <fcntl.h>

#include <array>
#include <csignal>

#include "core/platform/descriptor.h"
#include "core/platform/environment.h"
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

}  // namespace
}  // namespace treadle::platform
