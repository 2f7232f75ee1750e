#include <algorithm>
#include <cmath>

#include "backends/mixed_bits.h"
#include "core/arithmetic.h"
#include "core/thread_pool.h"
#include "ops/checks.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/images.h"
#include "treadle/manipulation.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

constexpr int64_t max_batch_size = 1 << 24;
constexpr int64_t steps_between_reports = 16;
constexpr int64_t report_pixels = 4096;
constexpr int64_t render_samples = 1 << 18;  // at a time

// Enough to see each pixel eight times in batches of the default size, within bounds.
int64_t default_steps(const Tensor& image) {
  const int64_t pixels = image.size(0) * image.size(1);
  return std::clamp<int64_t>(8 * pixels / FitOptions().batch_size, 1500, 10'000);
}

// The finest level has the image's resolution. Over the second half, the rate falls to 1/25.
std::string config_for(const Tensor& image, int64_t steps, int log2_size) {
  const auto side = static_cast<double>(std::max({image.size(0), image.size(1), int64_t{16}}));
  return fmt::format(
      R"({{"loss": {{"otype": "L2"}},
  "encoding": {{"otype": "HashGrid", "log2_hashmap_size": {}, "per_level_scale": {:.6f}}},
  "network": {{"otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2}},
  "optimizer": {{"otype": "ExponentialDecay", "decay_start": {}, "decay_interval": {},
    "decay_base": 0.85,
    "nested": {{"learning_rate": 0.01, "beta2": 0.99, "epsilon": 1e-15, "l2_reg": 0}}}}}})",
      log2_size, std::pow(side / 16, 1.0 / 15), steps / 2 + 1, divide_up(steps, 40));
}

// The largest tables that leave fewer parameters than half the image's values, within bounds.
std::string default_config(const Tensor& image, int64_t steps) {
  for (int log2_size = 22;; --log2_size) {
    std::string config = config_for(image, steps, log2_size);
    const int64_t count = Field(2, image.size(2), config).parameter_count();
    if (log2_size == 10 || 2 * count < image.element_count()) return config;
  }
}

// Random points of an image, with its values there.
class Sampler {
 public:
  Sampler(const Tensor& image, uint64_t seed)
      : image_(readable(image, DType::float32)), seed_(mixed_bits(seed)) {}

  // Every `anywhere`th point may lie between the pixels' centres, so that the field is smooth there
  // too. With 0, none does.
  Batch draw(int64_t count, int64_t anywhere) {
    const int64_t channels = image_.size(2);
    const Batch batch{Tensor::empty({count, 2}), Tensor::empty({count, channels})};
    parallel_ranges(count, 2048, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const uint64_t bits = mixed_bits(seed_ + (drawn_ + i) * 0x9E3779B97F4A7C15U);
        const bool centred = anywhere == 0 || i % anywhere != 0;
        fill(place(bits >> 32, image_.size(1), centred), place(bits, image_.size(0), centred),
             batch.inputs.data<float>() + 2 * i, batch.targets.data<float>() + channels * i);
      }
    });
    drawn_ += count;
    return batch;
  }

 private:
  // Between two neighbouring pixels along an axis.
  struct Place {
    float coordinate;
    int64_t before;
    int64_t after;
    float weight;  // of the one after
  };

  static Place place(uint32_t bits, int64_t pixel_count, bool centred) {
    const auto size = static_cast<double>(pixel_count);
    double at = bits * 0x1p-32 * size;
    if (centred) at = std::floor(at) + 0.5;
    const double within = std::clamp(at - 0.5, 0.0, size - 1);
    const auto before = static_cast<int64_t>(within);
    return {static_cast<float>(at / size), before, std::min(before + 1, pixel_count - 1),
            static_cast<float>(within - static_cast<double>(before))};
  }

  void fill(const Place& x, const Place& y, float* position, float* values) const {
    position[0] = x.coordinate;
    position[1] = y.coordinate;
    const int64_t channels = image_.shape()[2];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto along = [&](int64_t row) {
        const float* line = image_.data<float>() + row * image_.shape()[1] * channels + channel;
        const float first = line[x.before * channels];
        return first + x.weight * (line[x.after * channels] - first);
      };
      const float first = along(y.before);
      values[channel] = y.weight == 0 ? first : first + y.weight * (along(y.after) - first);
    }
  }

  Tensor image_;
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

void check_fit(const Tensor& image, int64_t steps, int64_t batch_size) {
  if (steps < 1 || steps > INT32_MAX) {
    fail<ArgumentError>("fit_image: steps must be from 1 to {}, not {}", INT32_MAX, steps);
  }
  if (batch_size < 1 || batch_size > max_batch_size) {
    fail<ArgumentError>("fit_image: batch_size must be from 1 to {}, not {}", max_batch_size,
                        batch_size);
  }
  if (!item(all(isfinite(image))).as<bool>()) {
    fail<ArgumentError>("fit_image: the image holds NaN or infinity");
  }
}

// The centres of the cells from `begin` to `end`, of `count` across 0 to 1.
Tensor centres(int64_t begin, int64_t end, int64_t count) {
  return astype((arange(begin, end, 1, DType::float64) + 0.5) / count, DType::float32);
}

}  // namespace

Trainer fit_image(const Tensor& image, const FitOptions& options) {
  require_floating(image, "fit_image");
  if (image.rank() != 3 || image.element_count() == 0) {
    fail<ArgumentError>("fit_image: the image must be [height, width, channels], not {}",
                        describe(image));
  }
  const int64_t steps = options.steps.value_or(default_steps(image));
  check_fit(image, steps, options.batch_size);
  Trainer trainer(2, image.size(2), options.config ? *options.config : default_config(image, steps),
                  options.trainer);
  Sampler sampler(image, options.trainer.seed);
  const Batch sample = sampler.draw(report_pixels, 0);
  for (int64_t step = 1; step <= steps; ++step) {
    trainer.step(sampler.draw(options.batch_size, 4));
    if (step % steps_between_reports != 0 && step != steps) continue;
    const double quality = psnr(clip(to_device(trainer(sample.inputs), {}), 0, 1), sample.targets);
    if (std::isnan(quality)) {
      fail<NumericError>("fit_image: the field is NaN after {} steps; try a lower learning rate",
                         step);
    }
    if (options.progress) options.progress(step, steps, quality);
  }
  return trainer;
}

Tensor render_image(const Trainer& trainer, int64_t width, int64_t height, int64_t samples) {
  const double pixels = static_cast<double>(width) * static_cast<double>(height);
  if (width < 1 || height < 1 || pixels > max_image_pixels) {
    fail<ArgumentError>("render_image: an image has from 1 to {} pixels, not {} × {}",
                        max_image_pixels, width, height);
  }
  if (samples < 1 || samples > 64) {
    fail<ArgumentError>("render_image: samples must be from 1 to 64, not {}", samples);
  }
  const Field field = trainer.field();
  const Tensor parameters = trainer.inference_parameters();
  const int64_t channels = field.output_dims();
  Tensor image = empty({height, width, channels});
  const Tensor across = centres(0, width * samples, width * samples);
  const int64_t band = std::max<int64_t>(render_samples / (width * samples * samples), 1);
  for (int64_t row = 0; row < height; row += band) {
    const int64_t end = std::min(row + band, height);
    const Tensor down = centres(row * samples, end * samples, height * samples);
    const Tensor points = to_device(stack(meshgrid({across, down}), -1), parameters.device());
    const Tensor values = reshape(clip(field(points, parameters), 0, 1),
                                  {end - row, samples, width, samples, channels});
    assign(slice(image, 0, row, end), to_device(mean(values, {.axes = {1, 3}}), {}));
  }
  return image;
}

double psnr(const Tensor& image, const Tensor& original) {
  require_floating(image, "psnr");
  require_floating(original, "psnr");
  if (image.shape() != original.shape()) {
    fail<ArgumentError>("psnr: the images are {} and {}", image.shape(), original.shape());
  }
  return -10 * std::log10(item(mean(square(image - original))).as<double>());
}

}  // namespace treadle::fields
