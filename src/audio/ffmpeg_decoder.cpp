#include <algorithm>
#include <bit>
#include <cstdio>
#include <optional>
#include <vector>

#include "audio/decoder.h"
#include "audio/units.h"
#include "core/errors.h"
#include "core/platform/environment.h"
#include "core/platform/process.h"
#include "treadle/permissions.h"

namespace treadle {
namespace {

// Playlists and their like are left out: with those, an uploaded file could name others to read.
constexpr const char* self_contained_formats =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,mpeg,"
    "mpegts,mxf,nistsphere,nut,ogg,rm,truehd,tta,voc,w64,wav,wv";

// ffmpeg holds all of a gap's silence at once, so a tiny file could take gigabytes. With this limit
// on a block of its memory, it fills a gap of 34 minutes, and complains of a longer one.
constexpr int64_t max_block_bytes = int64_t{128} << 20;
constexpr int64_t max_gap_samples = max_block_bytes / sizeof(float);
constexpr std::string_view gap_complaint = "Failed to compensate for timestamp delta";

constexpr std::string_view input_url = "file:/dev/stdin";

// The open file is ffmpeg's stdin, which it can seek in. So ffmpeg never sees the file's name, and
// can take it neither for an option or a URL nor for a hint of the format.
platform::Command ffmpeg_command(const platform::InputFile& file, const std::string& log_level,
                                 const std::vector<std::string>& output) {
  const std::optional<std::filesystem::path> program = platform::find_program("ffmpeg");
  if (!program || !permissions().subprocesses) {
    fail<UnsupportedError>(
        "{}: not WAV, FLAC, MP3, Ogg or AIFF audio; other formats need the ffmpeg program, which "
        "{}",
        file.name(), program ? "this program forbids running" : "is not installed");
  }
  std::vector<std::string> arguments{"-nostdin",
                                     "-hide_banner",
                                     "-loglevel",
                                     "repeat+" + log_level,
                                     "-max_alloc",
                                     std::to_string(max_block_bytes),
                                     "-protocol_whitelist",
                                     "file",
                                     "-format_whitelist",
                                     self_contained_formats,
                                     "-i",
                                     std::string(input_url)};
  arguments.insert(arguments.end(), output.begin(), output.end());
  return {.program = *program,
          .arguments = std::move(arguments),
          .input_descriptor = file.rewound_descriptor()};
}

// The first line of a log, without the "[mov @ 0x55d0] " or the input's name before it.
std::string first_message(std::string_view log) {
  log = log.substr(0, log.find('\n'));
  if (log.starts_with('[') && log.find("] ") != log.npos) log.remove_prefix(log.find("] ") + 2);
  if (log.starts_with(input_url)) log.remove_prefix(std::min(log.size(), input_url.size() + 2));
  return std::string(log);
}

// Returns the count of bytes, which falls short only at the end of the output.
size_t read_fully(platform::Process& process, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (const size_t count = process.read(buffer.subspan(filled))) filled += count;
  return filled;
}

struct Description {
  std::string log;
  int64_t first_sample = 0;  // above 0 if the sound starts after the picture
};

// ffmpeg describes its input, and lists the first frame of sound as "0, dts, pts, ...".
Description describe(const platform::InputFile& file) {
  platform::Process process(ffmpeg_command(
      file, "info",
      {"-vn", "-sn", "-dn", "-map_metadata", "-1", "-map_chapters", "-1", "-nostats", "-ar",
       std::to_string(sample_rate), "-frames:a", "1", "-f", "framecrc", "pipe:1"}));
  std::string listing(4096, '\0');
  listing.resize(read_fully(process, std::as_writable_bytes(std::span(listing))));
  process.wait();
  long long first_sample = 0;
  if (const size_t frame = listing.find("\n0,"); frame != std::string::npos) {
    if (std::sscanf(&listing[frame], " 0, %*d, %18lld", &first_sample) != 1) first_sample = 0;
  }
  return {process.error_tail(), std::max<int64_t>(first_sample, 0)};
}

double duration_in(const std::string& description) {
  const size_t position = description.find("  Duration: ");
  int hours = 0;
  int minutes = 0;
  int seconds = 0;
  int hundredths = 0;
  if (position == std::string::npos ||
      std::sscanf(&description[position], " Duration: %6d:%2d:%2d.%2d", &hours, &minutes, &seconds,
                  &hundredths) != 4) {
    return 0;
  }
  return hours * 3600.0 + minutes * 60.0 + seconds + hundredths / 100.0;
}

// Gaps in the track become silence, so that times fit the video. That comes after the mix and the
// change of rate, where silence takes the least memory. A late start isn't left to `first_pts`,
// since ffmpeg would apply that again whenever the track changes its channels or its rate.
std::vector<std::string> output_arguments() {
  return {"-vn",
          "-sn",
          "-dn",
          "-af",
          fmt::format("aresample={}:rematrix_maxval=1,aformat=sample_fmts=flt:channel_layouts=mono,"
                      "aresample=async=1",
                      sample_rate),
          "-f",
          std::endian::native == std::endian::little ? "f32le" : "f32be",
          "pipe:1"};
}

class FfmpegDecoder final : public AudioDecoder {
 public:
  FfmpegDecoder(const platform::InputFile& file, const Description& description)
      : name_(file.name()),
        process_(ffmpeg_command(file, "error", output_arguments())),
        silence_(description.first_sample) {
    if (silence_ > max_gap_samples) reject_gap();
    duration_ = duration_in(description.log);
  }

  AudioBlock next() override {
    if (silence_ > 0) {
      const int64_t count = std::min<int64_t>(silence_, block_samples);
      silence_ -= count;
      return {std::span(samples_).first(count), sample_rate, 1};
    }
    const size_t filled = read_fully(process_, std::as_writable_bytes(std::span(samples_)));
    if (process_.error_tail().find(gap_complaint) != std::string::npos) reject_gap();
    if (filled == 0) finish();
    started_ = true;
    return {std::span(samples_).first(filled / sizeof(float)), sample_rate, 1};
  }

 private:
  [[noreturn]] void reject_gap() const {
    fail<FormatError>(
        "{}: its sound has a gap that is longer than the limit of 34 minutes; to close the gap, "
        "convert it with `ffmpeg -i FILE sound.wav`",
        name_);
  }

  void finish() {
    const int status = process_.wait();
    const std::string message = first_message(process_.error_tail());
    note_damage(message);
    if (status == 0) return;
    if (started_) {
      fail<FormatError>("{}: ffmpeg stopped with status {}: {}", name_, status, message);
    }
    fail<FormatError>("{}: not an audio or video file, or a truncated or damaged one (ffmpeg: {})",
                      name_, message);
  }

  std::string name_;
  platform::Process process_;
  int64_t silence_;  // the samples still due before ffmpeg's first
  std::vector<float> samples_ = std::vector<float>(block_samples);
  bool started_ = false;
};

}  // namespace

std::unique_ptr<AudioDecoder> open_with_ffmpeg(const platform::InputFile& file) {
  const Description description = describe(file);
  const auto mentions = [&](const char* text) {
    return description.log.find(text) != std::string::npos;
  };
  if (mentions("Format not on whitelist")) {
    fail<FormatError>(
        "{}: not an audio or video file of a kind that is read; pictures and playlists aren't",
        file.name());
  }
  if (mentions("Input #0") && mentions(": Video: ") && !mentions(": Audio: ")) {
    fail<FormatError>("{}: the file has no audio track", file.name());
  }
  return std::make_unique<FfmpegDecoder>(file, description);
}

}  // namespace treadle
