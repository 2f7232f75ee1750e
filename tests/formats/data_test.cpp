// For the sanitizers. tests/python/test_data.py compares the values with NumPy's.

#include "treadle/data.h"

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/scratch.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using namespace std::string_literals;

void check_every_cut_and_changed_byte(const std::string& content,
                                      Tensor (*read)(const std::filesystem::path&)) {
  const testing::ScratchFolder folder;
  EXPECT_THAT(to_vector<int>(read(folder.write("file", content))), ::testing::ElementsAre(258, 3));
  for (size_t place = 0; place < content.size(); ++place) {
    EXPECT_ERROR(read(folder.write("file", content.substr(0, place))), FormatError, "truncated");
    for (const char byte : "'(9\x7f\xff") {
      std::string changed = content;
      changed[place] = byte;
      try {
        EXPECT_LE(read(folder.write("file", changed)).element_count(), 2);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::StartsWith(folder.path().string()));
      }
    }
  }
}

TEST(Data, ADamagedIdxFileIsReadWithinItsBytesOrRefused) {
  check_every_cut_and_changed_byte("\0\0\x0b\1\0\0\0\2\1\2\0\3"s,
                                   [](const auto& path) { return data::read_idx(path); });
}

TEST(Data, ADamagedNpyFileIsReadWithinItsBytesOrRefused) {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1), }\n";
  const auto length = static_cast<char>(header.size());
  check_every_cut_and_changed_byte("\x93NUMPY\1\0"s + length + '\0' + header + "\1\2\0\3"s,
                                   data::read_npy);
}

}  // namespace
}  // namespace treadle
