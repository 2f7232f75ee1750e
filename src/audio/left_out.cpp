// A build without the audio libraries takes only samples, which are at `sample_rate` already.

#include "audio/decoder.h"
#include "audio/resampler.h"
#include "core/errors.h"

namespace treadle {

#ifdef TREADLE_WITHOUT_AUDIO
std::unique_ptr<AudioDecoder> open_decoder(const platform::InputFile& file) {
  fail<UnsupportedError>(
      "{}: Treadle was built with TREADLE_BUILD_AUDIO off, so it takes samples and no files",
      file.name());
}

void Resampler::push(std::span<const float> samples, int64_t /*rate*/, std::vector<float>& output) {
  output.insert(output.end(), samples.begin(), samples.end());
}

void Resampler::flush(std::vector<float>& /*output*/) {}
#endif

}  // namespace treadle
