#include "audio/windows.h"

#include <algorithm>
#include <numeric>

#include "audio/units.h"

namespace treadle {
namespace {

constexpr int64_t earliest_cut = 20 * frames_per_second;

// A long pause is likely to end a sentence, and a late one fills the window, so that there are
// fewer windows. Each 30 frames later are worth one frame of pause, up to half a second of it.
std::optional<int64_t> best_pause(const Activity& activity) {
  constexpr int64_t longest_useful_pause = 50;
  constexpr int64_t lateness_per_pause_frame = 30;
  std::optional<int64_t> best;
  int64_t best_worth = 0;
  for (int64_t frame = earliest_cut; frame < window_frames; ++frame) {
    if (activity.at(frame)) continue;
    const int64_t begin = activity.offset(0, frame);
    const int64_t end = activity.onset(frame, activity.frames());
    const int64_t worth =
        std::min(end - begin, longest_useful_pause) * lateness_per_pause_frame + end;
    if (worth > best_worth) {
      best_worth = worth;
      best = std::min(std::max((begin + end) / 2, end - AudioWindow::lead), window_frames);
    }
    frame = end;
  }
  return best;
}

// The middle of the quietest tenth of a second.
int64_t quietest_frame(const std::vector<float>& samples) {
  constexpr int64_t span = 10;
  const auto energy_at = [&](int64_t frame) {
    const float* begin = &samples[frame * frame_samples];
    return std::inner_product(begin, begin + span * frame_samples, begin, 0.0F);
  };
  std::vector<float> energies;
  for (int64_t frame = earliest_cut; frame + span <= window_frames; ++frame) {
    energies.push_back(energy_at(frame));
  }
  return earliest_cut + (std::ranges::min_element(energies) - energies.begin()) + span / 2;
}

int64_t choose_cut(const AudioWindow& ahead) {
  if (ahead.frames() <= window_frames) return ahead.frames();
  const std::optional<int64_t> pause = best_pause(ahead.activity);
  return pause ? *pause : quietest_frame(ahead.samples);
}

}  // namespace

double AudioWindow::seconds_at(int64_t frame) const {
  const int64_t sample = std::min(frame * frame_samples, std::ssize(samples));
  return std::max(0.0, static_cast<double>(first_frame * frame_samples + sample) / sample_rate);
}

AudioWindow AudioWindow::slice(int64_t begin, int64_t end) const {
  const auto sample_at = [&](int64_t frame) {
    return samples.begin() + std::min(frame * frame_samples, std::ssize(samples));
  };
  return {first_frame + begin, {sample_at(begin), sample_at(end)}, activity.slice(begin, end)};
}

// Whisper mishears a word that starts at the first sample, so the recording gets a silent lead.
WindowCutter::WindowCutter(const Audio& audio, bool skip_silence)
    : reader_(audio), skip_silence_(skip_silence) {
  if (!skip_silence) return;
  buffer_.resize(AudioWindow::lead * frame_samples);
  buffer_frame_ = position_ = -AudioWindow::lead;
}

bool WindowCutter::ended() const {
  return reader_.ended() && (position_ - buffer_frame_) * frame_samples >= std::ssize(buffer_);
}

// A window's length from the position on and a second more, or less at the end of the recording.
AudioWindow WindowCutter::look_ahead() {
  constexpr int64_t reach = window_frames + frames_per_second;
  const int64_t stale = std::max<int64_t>(0, position_ - Activity::context_frames - buffer_frame_);
  buffer_.erase(buffer_.begin(), buffer_.begin() + stale * frame_samples);
  buffer_frame_ += stale;
  const int64_t begin = position_ - buffer_frame_;
  reader_.fill(buffer_, (begin + reach + Activity::context_frames) * frame_samples);
  const AudioWindow all{buffer_frame_, buffer_, Activity::detect(buffer_)};
  return all.slice(begin, std::min(begin + reach, all.frames()));
}

std::optional<AudioWindow> WindowCutter::advance() {
  const AudioWindow ahead = look_ahead();
  if (ahead.frames() == 0) return std::nullopt;
  if (skip_silence_) {
    const int64_t onset = ahead.activity.onset(0, ahead.frames());
    if (onset == ahead.frames() || onset > AudioWindow::lead) {
      const bool last = onset == ahead.frames() && onset <= window_frames;
      position_ += last ? onset : std::min(onset - AudioWindow::lead, window_frames);
      return std::nullopt;
    }
  }
  const int64_t cut = choose_cut(ahead);
  position_ += cut;
  const int64_t end = skip_silence_ ? ahead.activity.offset(0, cut) + AudioWindow::trail : cut;
  return ahead.slice(0, std::min(end, cut));
}

}  // namespace treadle
