#include "audio/decoder.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/errors.h"

namespace treadle {
namespace {

// The offset after any ID3v2 tags, which may stand before MP3, AAC or FLAC.
int64_t skip_id3_tags(const platform::InputFile& file) {
  constexpr int header_bytes = 10;
  constexpr int footer_flag = 0x10;
  for (int64_t offset = 0;;) {
    const std::string header = file.read_at(offset, header_bytes);
    if (header.size() < header_bytes || !header.starts_with("ID3")) return offset;
    int64_t size = 0;
    for (const char byte : header.substr(6)) size = size << 7 | (byte & 0x7F);
    offset += header_bytes + size + ((header[5] & footer_flag) != 0 ? header_bytes : 0);
  }
}

// Eleven bits of sync, any version, and layer 3.
bool starts_mp3_frame(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\xFF' && (bytes[1] & 0xE6) == 0xE2;
}

// libsndfile reads only the first stream of an Ogg file that has video or was joined from several,
// and doesn't notice one that was cut short.
struct OggPages {
  int streams = 0;
  bool complete = false;
};

OggPages walk_ogg_pages(const platform::InputFile& file) {
  constexpr size_t header_bytes = 27;  // the last of them counts the segments, whose sizes follow
  constexpr int first_page_flag = 2;
  constexpr int last_page_flag = 4;
  OggPages pages;
  for (int64_t offset = 0; pages.streams < 2;) {
    const std::string page = file.read_at(offset, header_bytes + 255);
    if (page.size() < header_bytes || !page.starts_with("OggS")) break;
    if ((page[5] & first_page_flag) != 0) ++pages.streams;
    offset += header_bytes;
    const auto segments = static_cast<uint8_t>(page[header_bytes - 1]);
    for (const char size : page.substr(header_bytes, segments)) {
      offset += 1 + static_cast<uint8_t>(size);
    }
    pages.complete = (page[5] & last_page_flag) != 0 && offset <= file.size();
  }
  return pages;
}

// libsndfile reads a WAV or AIFF file up to its real or its stated end, whichever comes first, and
// says nothing if they differ. A writer to a pipe states a huge size, or none.
std::string describe_wrong_size(const platform::InputFile& file) {
  constexpr int64_t bare_header_bytes = 44;
  constexpr int64_t least_placeholder = 0x7F000000;
  constexpr int64_t harmless_surplus = 4096;
  std::string header = file.read_at(0, 8);
  if (header.size() < 8) return {};
  if (header.starts_with("RIFF")) {
    std::reverse(header.begin() + 4, header.end());
  } else if (!header.starts_with("FORM")) {
    return {};
  }
  int64_t stated = 0;
  for (const char byte : header.substr(4)) stated = stated << 8 | static_cast<uint8_t>(byte);
  if (stated <= bare_header_bytes || stated >= least_placeholder) return {};
  const int64_t surplus = file.size() - stated;
  if (surplus >= 0 && (surplus <= harmless_surplus || file.read_at(stated + 8, 3) == "ID3")) {
    return {};
  }
  return fmt::format("it has {} bytes, but its header says {}", file.size(), stated + 8);
}

// libsndfile is given only these, because it would also take MP3, and can stop early in one without
// a word.
bool is_sound_file(std::string_view start) {
  constexpr std::array signatures{"RIFF", "RIFX", "RF64", "riff", "FORM",
                                  "fLaC", ".snd", "caff", "NIST"};
  return std::ranges::any_of(signatures, [&](const char* name) { return start.starts_with(name); });
}

}  // namespace

std::unique_ptr<AudioDecoder> open_decoder(const platform::InputFile& file) {
  if (file.size() == 0) fail<FormatError>("{}: the file is empty", file.name());
  const std::string start = file.read_at(skip_id3_tags(file), 4);
  const OggPages pages = walk_ogg_pages(file);
  std::unique_ptr<AudioDecoder> decoder;
  if (starts_mp3_frame(start)) {
    decoder = open_with_mpg123(file);
  } else if (is_sound_file(start) || pages.streams == 1) {
    decoder = open_with_sndfile(file);
  }
  if (!decoder) decoder = open_with_ffmpeg(file);
  if (pages.streams == 1 && !pages.complete) decoder->note_damage("its last page is missing");
  decoder->note_damage(describe_wrong_size(file));
  return decoder;
}

}  // namespace treadle
