#include "text/line_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "core/platform/descriptor.h"
#include "support/captured_log.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace treadle {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> lines_of(std::string_view bytes) {
  const testing::ScratchFolder folder;
  LineReader reader(folder.write("input.txt", bytes));
  std::vector<std::string> lines;
  while (const auto line = reader.read_line()) lines.push_back(*line);
  return lines;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

// A reader, and the pipe that feeds it.
class Piped {
 public:
  Piped() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    const platform::Descriptor output(ends[0]);
    input_ = platform::Descriptor(ends[1]);
    reader_ = std::make_unique<LineReader>(fmt::format("/dev/fd/{}", output.number()));
  }

  std::vector<std::string> send(std::string_view bytes) {
    EXPECT_EQ(write(input_.number(), bytes.data(), bytes.size()), std::ssize(bytes));
    return reader_->read_lines(10);
  }
  std::vector<std::string> close() {
    input_.reset();
    return reader_->read_lines(10);
  }

 private:
  platform::Descriptor input_;
  std::unique_ptr<LineReader> reader_;
};

TEST(LineReader, TakesEveryKindOfLineEnd) {
  for (const char* bytes : {"é\n\nb\n", "é\r\n\r\nb\r\n", "é\r\rb\r", "é\n\nb", "\uFEFFé\n\r\nb"}) {
    EXPECT_THAT(lines_of(bytes), ElementsAre("é", "", "b"));
  }
  EXPECT_THAT(lines_of(""), IsEmpty());
  EXPECT_THAT(lines_of("\uFEFF"), IsEmpty());
  EXPECT_THAT(lines_of("a"), ElementsAre("a"));
}

TEST(LineReader, WarnsOnceAboutStrayCarriageReturns) {
  testing::CapturedLog log;
  EXPECT_THAT(lines_of("a\rb\r"), ElementsAre("a", "b"));
  EXPECT_THAT(lines_of("a\r\nb\n"), ElementsAre("a", "b"));
  EXPECT_THAT(lines_of("a\nb\rc\rd\n"), ElementsAre("a", "b", "c", "d"));
  EXPECT_THAT(log.messages, ElementsAre(::testing::HasSubstr("line 2 ends in a lone CR")));
}

TEST(LineReader, TakesUtf16WithOrWithoutAMark) {
  for (const bool big_endian : {false, true}) {
    EXPECT_THAT(lines_of(utf16(u"\uFEFF中\r\n😀", big_endian)), ElementsAre("中", "😀"));
    EXPECT_THAT(lines_of(utf16(u"é\nb\n", big_endian)), ElementsAre("é", "b"));
  }
}

TEST(LineReader, JoinsWhatTheEndOfAReadCutsApart) {
  constexpr int count = 50000;
  std::u16string text;
  for (int index = 0; index < count; ++index) text += u"a😀\r\n";  // five units, so cuts vary
  EXPECT_EQ(lines_of(utf16(text, false)), std::vector<std::string>(count, "a😀"));
}

TEST(LineReader, NamesTheLineThatIsNotText) {
  EXPECT_ERROR(lines_of("a\ncaf\xE9\n"), FormatError, "input.txt: line 2 is not valid UTF-8");
  EXPECT_ERROR(lines_of(std::string("RIFF\0\0", 6)), FormatError, "line 1 has a zero byte");
  EXPECT_ERROR(lines_of(utf16(u"a\nb", false) + "c"), FormatError, "line 2 is not valid UTF-16");
  EXPECT_ERROR(lines_of(utf16(u"a\xD800z", true)), FormatError, "line 1 is not valid UTF-16");
  EXPECT_ERROR(lines_of(std::string(LineReader::max_line_bytes + 1, 'a')), FormatError, "limit");
}

TEST(LineReader, NamesAFileThatCannotBeRead) {
  const testing::ScratchFolder folder;
  EXPECT_ERROR(LineReader(folder.path() / "absent.txt"), NotFoundError, "absent.txt");
  EXPECT_ERROR(LineReader(folder.path()).read_line(), FileError, "directory");
}

TEST(LineReader, BatchesAFileAndGivesTheLinesBeforeABadOne) {
  const testing::ScratchFolder folder;
  LineReader reader(folder.write("input.txt", "a\nb\nc\n\xE9\n"));
  EXPECT_EQ(reader.progress(), 0);
  EXPECT_THAT(reader.read_lines(2), ElementsAre("a", "b"));
  EXPECT_EQ(reader.progress(), 0.5);
  EXPECT_THAT(reader.read_lines(2), ElementsAre("c"));
  EXPECT_ERROR(reader.read_lines(2), FormatError, "line 4");
}

TEST(LineReader, DoesNotWaitForAPipeOnceItHasALine) {
  Piped piped;
  EXPECT_THAT(piped.send("\n"), ElementsAre(""));
  EXPECT_THAT(piped.send("a\nb\nunfin"), ElementsAre("a", "b"));
  EXPECT_THAT(piped.send("ished\r"), ElementsAre("unfinished"));
  EXPECT_THAT(piped.send("\nc\nd"), ElementsAre("c"));
  EXPECT_THAT(piped.close(), ElementsAre("d"));
}

}  // namespace
}  // namespace treadle
