#include "backends/gpu/programs/kernel_folder.h"

#include <gtest/gtest.h>

#include <chrono>

#include "core/platform/files.h"
#include "support/file_size_limit.h"
#include "support/scratch.h"
#include "support/variables.h"

namespace treadle::gpu::programs {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

const std::string sample_key = "a compiler\nsm_90\na source\n";
const std::string sample_binary = "\177ELF\0\xff"s;

std::string name_for(std::string_view key) {
  return digest_of(key) + ".kernel";
}

std::string sample_file() {
  const fs::path folder = TREADLE_SOURCE_DIR "/tests/fixtures/kernels";
  return platform::read_file(folder / name_for(sample_key), 1000);
}

TEST(KernelFolder, ReadsAndWritesTheSampleOfFormatVersion1) {
  const testing::ScratchFolder scratch;
  scratch.write(name_for(sample_key), sample_file());
  EXPECT_EQ(KernelFolder{scratch.path()}.find(sample_key), sample_binary);

  const KernelFolder fresh{scratch.path() / "not" / "there"};
  EXPECT_EQ(fresh.find(sample_key), std::nullopt);
  fresh.keep(sample_key, sample_binary);
  EXPECT_EQ(platform::read_file(fresh.path / name_for(sample_key), 1000), sample_file());
}

TEST(KernelFolder, PassesOverAFileWithAnyByteChangedOrMissingAndReplacesIt) {
  const testing::ScratchFolder scratch;
  const KernelFolder folder{scratch.path()};
  const std::string whole = sample_file();
  for (size_t index = 0; index < whole.size(); ++index) {
    std::string changed = whole;
    ++changed[index];
    for (const std::string& damaged : {changed, whole.substr(0, index)}) {
      scratch.write(name_for(sample_key), damaged);
      EXPECT_EQ(folder.find(sample_key), std::nullopt) << index;
    }
  }
  folder.keep(sample_key, "new");
  EXPECT_EQ(folder.find(sample_key), "new");
}

TEST(KernelFolder, PassesOverAnotherKeysFile) {
  const testing::ScratchFolder scratch;
  const std::string other = "a compiler\nsm_80\na source\n";
  scratch.write(name_for(other), sample_file());
  EXPECT_EQ(KernelFolder{scratch.path()}.find(other), std::nullopt);
}

TEST(KernelFolder, KeepsNothingWhereItCannotWrite) {
  const testing::ScratchFolder scratch;
  scratch.write(name_for("key") + "/inner", "");
  for (const fs::path& path : {scratch.write("file", "") / "below", scratch.path(), fs::path()}) {
    const KernelFolder folder{path};
    folder.keep("key", "binary");
    EXPECT_EQ(folder.find("key"), std::nullopt) << path;
  }
}

TEST(KernelFolder, KeepsItsKernelsAndNoPartOfANewOneWhenSpaceRunsOut) {
  const testing::ScratchFolder scratch;
  const KernelFolder folder{scratch.path()};
  folder.keep("earlier", "binary");
  {
    const testing::FileSizeLimit limit(100);
    folder.keep("new", std::string(1000, 'x'));
  }
  EXPECT_EQ(folder.find("earlier"), "binary");
  EXPECT_EQ(folder.find("new"), std::nullopt);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
}

TEST(KernelFolder, DropsTheKernelsUsedLongestAgoAndNoOtherFiles) {
  const testing::ScratchFolder scratch;
  const KernelFolder folder{scratch.path(), 2500};
  const std::string binary(1000, 'x');
  const fs::path foreign = scratch.write("notes.kernel", binary + binary + binary);
  auto when = fs::file_time_type::clock::now() - std::chrono::hours(5);
  for (const char* key : {"first", "second"}) {
    folder.keep(key, binary);
    fs::last_write_time(folder.path / name_for(key), when += std::chrono::hours(1));
  }
  EXPECT_EQ(folder.find("first"), binary);
  folder.keep("third", binary);
  EXPECT_EQ(folder.find("second"), std::nullopt);
  EXPECT_EQ(folder.find("first"), binary);
  EXPECT_EQ(folder.find("third"), binary);
  EXPECT_TRUE(fs::exists(foreign));
}

TEST(KernelFolder, IsWhereTheEnvironmentSays) {
  testing::ScopedVariables variables;
  variables.set("HOME", "/home/someone");
  variables.set("XDG_CACHE_HOME", std::nullopt);
  variables.set("TREADLE_KERNEL_CACHE", std::nullopt);
  EXPECT_EQ(KernelFolder::from_environment().path, "/home/someone/.cache/treadle/kernels");
  variables.set("XDG_CACHE_HOME", "/caches");
  EXPECT_EQ(KernelFolder::from_environment().path, "/caches/treadle/kernels");
  variables.set("TREADLE_KERNEL_CACHE", "/kernels");
  EXPECT_EQ(KernelFolder::from_environment().path, "/kernels");
}

}  // namespace
}  // namespace treadle::gpu::programs
