#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace treadle {

// Reads a text file as UTF-8 lines, without their ends, in flat memory. It takes UTF-8 and UTF-16,
// with or without a byte order mark, and LF, CRLF or CR. Anything else is a FormatError that names
// the line, thrown once the lines before it have been returned.
class LineReader {
 public:
  static constexpr int64_t max_line_bytes = int64_t{16} << 20;

  // "-" is the standard input.
  explicit LineReader(const std::filesystem::path& path);
  LineReader(LineReader&& other) noexcept;
  LineReader& operator=(LineReader&& other) noexcept;
  ~LineReader();

  // Waits for the next line. Nothing at the end of the input.
  std::optional<std::string> read_line();
  // Waits for one line, then adds those that need no waiting, so that a file comes in full batches
  // and a terminal or a slow pipe line by line. A batch also ends once it holds `max_line_bytes`.
  // Empty at the end of the input.
  std::vector<std::string> read_lines(int64_t max_lines);

  // The path, or "standard input".
  const std::string& name() const;
  // The number of lines returned so far.
  int64_t line_number() const;
  // The share of the input that has been returned, from 0 to 1. Nothing for a pipe or a terminal.
  std::optional<double> progress() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace treadle
