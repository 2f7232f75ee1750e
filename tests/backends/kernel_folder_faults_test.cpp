#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>

#include "backends/gpu/programs/kernel_folder.h"
#include "support/scratch.h"

namespace treadle::gpu::programs {
namespace {

TEST(KernelFolder, KeepsItsKernelsAndNoPartOfANewOneWhenSpaceRunsOut) {
  const testing::ScratchFolder scratch;
  const KernelFolder folder{scratch.path()};
  folder.keep("earlier", "binary");

  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  const rlimit tight{100, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  folder.keep("new", std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(folder.find("earlier"), "binary");
  EXPECT_EQ(folder.find("new"), std::nullopt);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 1);
}

}  // namespace
}  // namespace treadle::gpu::programs
