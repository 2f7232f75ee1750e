#include "text/line_reader.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "core/platform/input_stream.h"
#include "text/unicode.h"

namespace treadle {
namespace {

enum class Encoding { unknown, utf8, utf16_little, utf16_big };

// Without a byte order mark, UTF-16 shows by the zero half of a first character from Latin-1.
Encoding detect_encoding(std::string_view start) {
  if (start.size() < 2) return Encoding::utf8;
  if (start.starts_with("\xFF\xFE") || (start[0] != 0 && start[1] == 0)) {
    return Encoding::utf16_little;
  }
  if (start.starts_with("\xFE\xFF") || (start[0] == 0 && start[1] != 0)) return Encoding::utf16_big;
  return Encoding::utf8;
}

// No character starts with this byte, so it marks damage until its line is read.
constexpr char damage = '\xFF';

// Moves the whole characters of `bytes` to `text`.
void convert_utf16(std::string& bytes, bool big_endian, std::string& text) {
  const auto unit_at = [&](size_t offset) -> char32_t {
    const auto first = static_cast<uint8_t>(bytes[offset]);
    const auto second = static_cast<uint8_t>(bytes[offset + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  const auto is_high_surrogate = [](char32_t unit) { return (unit & 0xFC00) == 0xD800; };
  const auto is_low_surrogate = [](char32_t unit) { return (unit & 0xFC00) == 0xDC00; };
  size_t offset = 0;
  for (; offset + 2 <= bytes.size(); offset += 2) {
    const char32_t unit = unit_at(offset);
    if (is_high_surrogate(unit) && offset + 4 > bytes.size()) break;
    if (is_high_surrogate(unit) && is_low_surrogate(unit_at(offset + 2))) {
      offset += 2;
      append_utf8(text, 0x10000 + ((unit & 0x3FF) << 10 | (unit_at(offset) & 0x3FF)));
    } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
      text += damage;
    } else {
      append_utf8(text, unit);
    }
  }
  bytes.erase(0, offset);
}

}  // namespace

class LineReader::Impl {
 public:
  explicit Impl(const std::filesystem::path& path) : input_(path) {}

  // The next line, which stays next until `advance`. Nothing at the end of the input, or if the
  // line would have to be waited for and `wait` is false.
  std::optional<std::string_view> peek(bool wait) {
    while (true) {
      if (after_return_ && begin_ < text_.size()) {
        note_line_end(text_[begin_] != '\n');
        if (text_[begin_] == '\n') end_ = ++begin_;
        after_return_ = false;
      }
      while (end_ < text_.size() && text_[end_] != '\n' && text_[end_] != '\r') ++end_;
      std::string_view line = std::string_view(text_).substr(begin_, end_ - begin_);
      // Files that were joined have byte order marks past the first line too.
      if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
      if (end_ < text_.size() || std::ssize(line) > max_line_bytes) return line;
      if (at_end_) return line.empty() ? std::nullopt : std::optional(line);
      if (!wait && !input_.ready()) return std::nullopt;
      read_more();
    }
  }

  void advance() {
    after_return_ = end_ < text_.size() && text_[end_] == '\r';
    ++line_number_;
    if (end_ < text_.size() && !after_return_) note_line_end(false);
    begin_ = end_ = std::min(end_ + 1, text_.size());
  }

  // What is wrong with a line, and what to do about it. Empty if nothing is.
  std::string find_fault(std::string_view line) const {
    if (line.find('\0') != std::string_view::npos) {
      return "has a zero byte, so this is not a text file; give plain text in UTF-8";
    }
    if (std::ssize(line) > max_line_bytes) {
      return fmt::format("is longer than the limit of {} bytes; break it up", max_line_bytes);
    }
    const size_t offset = find_invalid_utf8(line);
    if (offset == std::string_view::npos) return {};
    if (encoding_ != Encoding::utf8) return "is not valid UTF-16; save the text as UTF-8";
    return fmt::format(
        "is not valid UTF-8 (byte {:#04x}); if it is Latin-1 or Windows-1252, convert it with "
        "`iconv -f WINDOWS-1252 -t UTF-8`",
        static_cast<uint8_t>(line[offset]));
  }

  std::optional<double> progress() const {
    const std::optional<int64_t> size = input_.size();
    if (!size) return std::nullopt;
    if (*size == 0 || bytes_read_ == 0) return *size == 0 ? 1 : 0;
    const auto unread = static_cast<double>(text_.size() - begin_);
    const double returned = 1 - unread / static_cast<double>(std::max<int64_t>(text_bytes_, 1));
    return std::min(1.0, returned * static_cast<double>(bytes_read_) / static_cast<double>(*size));
  }

  const std::string& name() const { return input_.name(); }
  int64_t line_number() const { return line_number_; }

 private:
  static constexpr std::string_view byte_order_mark = "\uFEFF";

  // Other tools count only line feeds, so a stray CR would put our lines out of step with theirs.
  void note_line_end(bool lone_return) {
    if (lone_return && first_lone_return_ == 0) first_lone_return_ = line_number_;
    saw_line_feed_ |= !lone_return;
    if (saw_line_feed_ && first_lone_return_ > 0 && !std::exchange(warned_of_mix_, true)) {
      warn("{}: line {} ends in a lone CR, unlike others; it counts as a line's end", name(),
           first_lone_return_);
    }
  }

  void read_more() {
    text_.erase(0, begin_);
    end_ -= begin_;
    begin_ = 0;

    const int64_t count = input_.append_to(bytes_);
    bytes_read_ += count;
    at_end_ = count == 0;
    if (encoding_ == Encoding::unknown) {
      if (bytes_.size() == 1 && bytes_ != "\n" && !at_end_) return;
      encoding_ = detect_encoding(bytes_);
    }
    const auto size_before = std::ssize(text_);
    if (encoding_ == Encoding::utf8) {
      text_ += bytes_;
      bytes_.clear();
    } else {
      convert_utf16(bytes_, encoding_ == Encoding::utf16_big, text_);
      if (at_end_ && !bytes_.empty()) text_ += damage;
    }
    text_bytes_ += std::ssize(text_) - size_before;
  }

  platform::InputStream input_;
  Encoding encoding_ = Encoding::unknown;
  std::string bytes_;  // read, but not yet converted
  std::string text_;   // converted; the next line starts at `begin_`, and doesn't end before `end_`
  size_t begin_ = 0;
  size_t end_ = 0;
  bool after_return_ = false;  // so a line feed belongs to the line before
  bool saw_line_feed_ = false;
  bool warned_of_mix_ = false;
  int64_t first_lone_return_ = 0;  // its line
  bool at_end_ = false;
  int64_t line_number_ = 0;
  int64_t bytes_read_ = 0;
  int64_t text_bytes_ = 0;  // all that `bytes_read_` have been converted to
};

LineReader::LineReader(const std::filesystem::path& path) : impl_(std::make_unique<Impl>(path)) {}
LineReader::LineReader(LineReader&& other) noexcept = default;
LineReader& LineReader::operator=(LineReader&& other) noexcept = default;
LineReader::~LineReader() = default;

std::optional<std::string> LineReader::read_line() {
  const std::optional<std::string_view> line = impl_->peek(/*wait=*/true);
  if (!line) return std::nullopt;
  if (const std::string fault = impl_->find_fault(*line); !fault.empty()) {
    fail<FormatError>("{}: line {} {}", name(), line_number() + 1, fault);
  }
  impl_->advance();
  return std::string(*line);
}

std::vector<std::string> LineReader::read_lines(int64_t max_lines) {
  std::vector<std::string> lines;
  for (int64_t bytes = 0; std::ssize(lines) < max_lines && bytes < max_line_bytes;) {
    if (!lines.empty()) {
      const std::optional<std::string_view> next = impl_->peek(/*wait=*/false);
      if (!next || !impl_->find_fault(*next).empty()) break;
    }
    std::optional<std::string> line = read_line();
    if (!line) break;
    bytes += std::ssize(*line);
    lines.push_back(std::move(*line));
  }
  return lines;
}

const std::string& LineReader::name() const {
  return impl_->name();
}

int64_t LineReader::line_number() const {
  return impl_->line_number();
}

std::optional<double> LineReader::progress() const {
  return impl_->progress();
}

}  // namespace treadle
