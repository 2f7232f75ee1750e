#include "audio/reader.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "core/platform/files.h"
#include "support/captured_log.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/variables.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<float> read_all(const Audio& audio) {
  std::vector<float> samples;
  AudioReader(audio).fill(samples, INT64_MAX);
  return samples;
}

double seconds_in(const Audio& audio) {
  return static_cast<double>(read_all(audio).size()) / 16000;
}

std::string bytes_of(const fs::path& path) {
  return platform::read_file(path, 1 << 24);
}

AudioBytes trickle(std::string bytes) {
  return {[bytes, offset = size_t{0}](std::span<std::byte> buffer) mutable {
    const size_t count = bytes.copy(reinterpret_cast<char*>(buffer.data()),
                                    std::min<size_t>(buffer.size(), 1000), offset);
    offset += count;
    return count;
  }};
}

// The root mean square difference from the test tone, between two times.
double distance_from_tone(const std::vector<float>& samples, double from, double to) {
  double sum = 0;
  for (auto index = static_cast<size_t>(from * 16000); index < to * 16000; ++index) {
    const double expected = 0.5 * std::sin(2 * std::numbers::pi * 441 * index / 16000);
    sum += std::pow(samples.at(index) - expected, 2);
  }
  return std::sqrt(sum / ((to - from) * 16000));
}

class Reader : public ::testing::Test {
 protected:
  fs::path ffmpeg(const std::string& arguments, const std::string& name) {
    const fs::path file = folder.path() / name;
    const std::string command = fmt::format("ffmpeg -v error {} '{}'", arguments, file.string());
    if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
    return file;
  }

  // Two seconds of 441 Hz at half of full scale in every channel.
  static std::string tone_input(int rate = 44100, int channels = 1) {
    return fmt::format("-f lavfi -i 'aevalsrc=0.5*sin(2*PI*441*t):d=2:s={}:c={}c'", rate, channels);
  }
  fs::path tone(const std::string& name, const std::string& options = "", int rate = 44100,
                int channels = 1) {
    return ffmpeg(tone_input(rate, channels) + " " + options, name);
  }

  static void expect_tone(const Audio& audio, double tolerance) {
    const std::vector<float> samples = read_all(audio);
    EXPECT_NEAR(samples.size(), 32000, 400);
    EXPECT_LT(distance_from_tone(samples, 0.1, 1.9), tolerance);
  }

  fs::path first_half(const fs::path& file) {
    const std::string bytes = bytes_of(file);
    return folder.write("half-" + file.filename().string(), bytes.substr(0, bytes.size() / 2));
  }

  testing::ScratchFolder folder;
  testing::CapturedLog log;
};

const std::string picture = "-f lavfi -i color=s=16x16:d=2:r=2";

TEST_F(Reader, EveryEncodingRateAndChannelCountGivesTheSameSound) {
  expect_tone(tone("8.wav", "-c:a pcm_u8", 8000), 0.01);
  expect_tone(tone("law.wav", "-c:a pcm_mulaw", 8000), 0.01);
  expect_tone(tone("16.wav", "", 16000, 2), 1e-4);
  expect_tone(tone("24.wav", "-c:a pcm_s24le", 96000, 6), 1e-4);
  expect_tone(tone("32.wav", "-c:a pcm_s32le", 48000, 3), 1e-4);
  expect_tone(tone("a-law.wav", "-c:a pcm_alaw", 11025, 4), 0.01);
  expect_tone(tone("double.wav", "-c:a pcm_f64le", 88200, 5), 1e-4);
  expect_tone(tone("float.wav", "-c:a pcm_f32le", 22050), 1e-4);
  expect_tone(tone("a.aiff"), 1e-4);
  expect_tone(tone("a.flac", "", 48000, 2), 1e-4);
  expect_tone(tone("a.ogg"), 0.02);
  expect_tone(tone("a.opus", "", 48000), 0.03);
  expect_tone(tone("a.mp3", "", 44100, 2), 0.03);
  expect_tone(tone("a.m4a", "", 44100, 2), 0.03);
  expect_tone(ffmpeg(picture + " " + tone_input(48000, 2) + " -c:v mpeg4", "a.mp4"), 0.03);
  EXPECT_THAT(log.messages, ElementsAre());
}

TEST_F(Reader, ChannelsAreAveraged) {
  expect_tone(ffmpeg("-f lavfi -i 'aevalsrc=0|0.999*sin(2*PI*441*t):d=2'", "right.wav"), 1e-3);
}

TEST_F(Reader, ChannelsInOppositePhaseDoNotCancel) {
  expect_tone(tone("a.wav", "-af 'pan=stereo|c0=c0|c1=-1*c0'"), 1e-3);
}

TEST_F(Reader, SoundAboveEightKilohertzDoesNotFoldDown) {
  expect_tone(
      ffmpeg("-f lavfi -i 'aevalsrc=0.5*sin(2*PI*441*t)+0.4*sin(2*PI*9000*t):d=2'", "a.wav"), 1e-4);
}

TEST_F(Reader, Mp3WithVariableRateAndNoHeaderIsReadToItsEnd) {
  // The loud start makes a length that is guessed from the first frame far too short.
  const fs::path file =
      ffmpeg("-f lavfi -i 'aevalsrc=lt(t\\,1)*(random(0)-0.5):d=12' -q:a 0 -write_xing 0", "a.mp3");
  EXPECT_NEAR(AudioReader(file).duration(), 12, 0.1);
  EXPECT_NEAR(seconds_in(file), 12, 0.1);
}

TEST_F(Reader, TagsAndCoverArtChangeNoSample) {
  const fs::path cover = ffmpeg(picture + " -frames:v 1", "cover.jpg");
  const std::string tagged = fmt::format(
      "{} -i '{}' -map 0 -map 1 -c:v copy -disposition:v attached_pic -metadata title=Grüße",
      tone_input(), cover.string());
  for (const std::string name : {"a.mp3", "a.m4a", "a.flac"}) {
    EXPECT_EQ(read_all(ffmpeg(tagged, "tagged-" + name)), read_all(tone(name))) << name;
  }
  EXPECT_THAT(log.messages, ElementsAre());
}

TEST_F(Reader, JoinedFilesAreReadToTheirEnd) {
  const std::string tagged = bytes_of(
      ffmpeg(tone_input() + " " + picture +
                 " -map 0 -map 1 -c:v png -write_id3v1 1 -metadata title=" + std::string(5000, 'x'),
             "tagged.mp3"));
  const std::string other_rate = bytes_of(tone("other.mp3", "", 22050, 2));
  EXPECT_NEAR(seconds_in(folder.write("same.mp3", tagged + tagged)), 4, 0.15);
  EXPECT_NEAR(seconds_in(folder.write("mixed.mp3", tagged + other_rate + tagged)), 6, 0.3);
  EXPECT_THAT(log.messages, ElementsAre());
  EXPECT_NEAR(
      seconds_in(folder.write("two.ogg", bytes_of(tone("1.ogg")) + bytes_of(tone("2.ogg")))), 4,
      0.15);
}

TEST_F(Reader, VideoKeepsItsSoundInStepWithThePicture) {
  const fs::path file =
      ffmpeg(picture + " -itsoffset 1 " + tone_input() + " -c:v png -c:a flac", "a.mkv");
  EXPECT_NEAR(AudioReader(file).duration(), 3, 0.05);
  const std::vector<float> samples = read_all(file);
  EXPECT_EQ(samples.at(8000), 0);
  EXPECT_LT(distance_from_tone(samples, 1.1, 2.9), 1e-3);
}

TEST_F(Reader, AGapInTheSoundIsFilledUpToALimit) {
  const auto with_gap = [&](int minutes) {
    return tone(fmt::format("{}.mka", minutes),
                fmt::format("-af 'asetpts=PTS+gt(T\\,1)*{}/TB' -c:a flac", minutes * 60), 48000, 6);
  };
  EXPECT_NEAR(seconds_in(with_gap(34)), 34 * 60 + 2, 0.1);
  EXPECT_ERROR(read_all(with_gap(36)), FormatError, "the limit of 34 minutes");
  const fs::path late =
      ffmpeg(picture + " -itsoffset 2160 " + tone_input() + " -c:v png -c:a flac", "late.mkv");
  EXPECT_ERROR(read_all(late), FormatError, "the limit of 34 minutes");
}

TEST_F(Reader, ATrackMayChangeItsChannelsMidway) {
  const fs::path joined = folder.write("joined.ac3", bytes_of(tone("two.ac3", "", 48000, 2)) +
                                                         bytes_of(tone("six.ac3", "", 48000, 6)));
  EXPECT_NEAR(seconds_in(ffmpeg(fmt::format("-i '{}' -c copy", joined.string()), "a.mkv")), 4, 0.1);
  EXPECT_THAT(log.messages, ElementsAre());
}

TEST_F(Reader, NamesMeanNothing) {
  const std::string m4a = bytes_of(tone("a.m4a", "-c:a alac"));
  for (const char* name : {"-version", "concat:a|b", "é $(x) %d.wav"}) {
    const fs::path previous = fs::current_path();
    fs::current_path(folder.write(name, m4a).parent_path());
    expect_tone(fs::path(name), 1e-3);
    fs::current_path(previous);
  }
}

TEST_F(Reader, BytesGiveTheSameSamplesAsTheirFile) {
  // The index of an M4A file is at its end.
  for (const char* name : {"a.flac", "a.mp3", "a.m4a"}) {
    const fs::path file = tone(name);
    EXPECT_EQ(read_all(trickle(bytes_of(file))), read_all(file)) << name;
  }
}

TEST_F(Reader, WavWithNoLengthInItsHeaderIsReadToItsEnd) {
  std::string bytes = bytes_of(tone("a.wav"));
  for (const char filler : {'\xFF', '\x7F', '\0'}) {
    bytes.replace(4, 4, 4, filler);
    bytes.replace(bytes.find("data") + 4, 4, 4, filler);
    expect_tone(trickle(bytes), 1e-3);
  }
  EXPECT_THAT(log.messages, ElementsAre());
}

TEST_F(Reader, CommonFormatsNeedNoFfmpeg) {
  const std::vector<fs::path> files{tone("a.wav"), tone("a.flac"), tone("a.mp3"), tone("a.ogg")};
  const fs::path m4a = tone("a.m4a");
  testing::ScopedVariables variables;
  variables.set("PATH", folder.path());
  for (const fs::path& file : files) expect_tone(file, 0.03);
  EXPECT_ERROR(read_all(m4a), UnsupportedError, "need the ffmpeg program");
}

TEST_F(Reader, TruncatedFileGivesItsStartAndAWarning) {
  for (const char* name : {"a.wav", "a.flac", "a.mp3", "a.mka"}) {
    log.messages.clear();
    EXPECT_NEAR(seconds_in(first_half(tone(name, "-b:a 256k", 48000, 2))), 1, 0.6) << name;
    EXPECT_THAT(log.messages, ElementsAre(HasSubstr("truncated"))) << name;
  }
}

TEST_F(Reader, AudioThatIsPassedOverGetsAWarning) {
  const std::string wav = bytes_of(tone("a.wav"));
  const std::string ogg = bytes_of(tone("a.ogg"));
  std::string mp3 = bytes_of(tone("a.mp3", "-write_xing 0"));
  mp3.replace(5000, 2000, 2000, 'x');
  for (const std::string& bytes : {wav + wav, ogg.substr(0, ogg.size() - 100), mp3}) {
    log.messages.clear();
    read_all(trickle(bytes));
    EXPECT_THAT(log.messages, ElementsAre(HasSubstr("damaged"))) << bytes.substr(0, 3);
  }
}

TEST_F(Reader, ErrorsNameTheFileAndTheCause) {
  EXPECT_ERROR(read_all(folder.path() / "gone.wav"), NotFoundError, "gone.wav");
  EXPECT_ERROR(read_all(folder.path()), FileError, "directory");
  EXPECT_ERROR(read_all(folder.write("empty.wav", "")), FormatError,
               "empty.wav: the file is empty");
  EXPECT_ERROR(read_all(folder.write("notes.mp3", "Buy milk.\n")), FormatError,
               "notes.mp3: not an audio or video file");
  EXPECT_ERROR(read_all(ffmpeg(picture + " -c:v png", "mute.mkv")), FormatError,
               "mute.mkv: the file has no audio track");
  EXPECT_ERROR(read_all(ffmpeg(picture + " -frames:v 1", "cover.png")), FormatError, "pictures");
  EXPECT_ERROR(read_all(first_half(tone("a.m4a"))), FormatError, "truncated");
  EXPECT_ERROR(read_all(folder.write("head.wav", bytes_of(tone("a.wav")).substr(0, 30))),
               FormatError, "truncated");
  EXPECT_ERROR(read_all(tone("slow.wav", "", 10)), FormatError, "10 Hz");
}

TEST_F(Reader, SamplesMustBeNumbersInRange) {
  std::string bytes = bytes_of(tone("a.wav", "-c:a pcm_f32le", 16000));
  bytes.replace(bytes.size() - 4 * 8000, 4, 4, '\xFF');
  EXPECT_ERROR(read_all(folder.write("nan.wav", bytes)), FormatError, "near 1.5 s is NaN");
  EXPECT_ERROR(read_all(std::vector<float>{0, 12000}), ArgumentError, "between -1 and 1");
}

TEST_F(Reader, ExceptionOfTheReadFunctionPassesThrough) {
  const AudioBytes broken{[](std::span<std::byte>) -> size_t { throw std::range_error("mine"); }};
  EXPECT_ERROR(read_all(broken), std::range_error, "mine");
}

}  // namespace
}  // namespace treadle
