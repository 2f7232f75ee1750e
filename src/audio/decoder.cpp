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

// libsndfile reads only the first stream of an Ogg file that has video, or was joined from several.
bool is_ogg_with_one_stream(const platform::InputFile& file) {
  constexpr size_t header_bytes = 27;  // the last of them counts the segments, whose sizes follow
  constexpr int first_page_flag = 2;
  int streams = 0;
  for (int64_t offset = 0; streams < 2;) {
    const std::string page = file.read_at(offset, header_bytes + 255);
    if (page.size() < header_bytes || !page.starts_with("OggS")) break;
    if ((page[5] & first_page_flag) != 0) ++streams;
    offset += header_bytes;
    const auto segments = static_cast<uint8_t>(page[header_bytes - 1]);
    for (const char size : page.substr(header_bytes, segments)) {
      offset += 1 + static_cast<uint8_t>(size);
    }
  }
  return streams == 1;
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
  std::unique_ptr<AudioDecoder> decoder;
  if (starts_mp3_frame(start)) {
    decoder = open_with_mpg123(file);
  } else if (is_sound_file(start) || is_ogg_with_one_stream(file)) {
    decoder = open_with_sndfile(file);
  }
  return decoder ? std::move(decoder) : open_with_ffmpeg(file);
}

}  // namespace treadle
