#pragma once

// Images, and fields that are fitted to them. An image is float32 [height, width, channels], from 0
// to 1, as the file has it, with no change of colour space. Its channels are grey, grey and alpha,
// RGB or RGBA.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "treadle/fields.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle {

inline constexpr int64_t max_image_pixels = int64_t{1} << 27;
inline constexpr int64_t max_image_side = 1'000'000;

// A PNG or a JPEG file, which is turned as its EXIF data says.
Tensor read_image(const std::filesystem::path& path);
// With 8 bits for each value, which is first brought within 0 to 1.
void write_png(const std::filesystem::path& path, const Tensor& image);

namespace fields {

struct FitOptions {
  // These follow from the image's size by default.
  std::optional<std::string> config;
  std::optional<int64_t> steps;
  int64_t batch_size = 16384;
  TrainerOptions trainer;
  // Called after some steps and the last, with the PSNR on a sample of the pixels, in decibels. An
  // exception that it throws ends the fit.
  std::function<void(int64_t step, int64_t steps, double psnr)> progress;
};

// The field's inputs are x and y, from 0 to 1 across the image.
Trainer fit_image(const Tensor& image, const FitOptions& options = {});
// On the CPU. Each pixel is the mean of `samples` × `samples` values, and lies within 0 to 1.
Tensor render_image(const Trainer& trainer, int64_t width, int64_t height, int64_t samples = 1);
// The peak signal-to-noise ratio, in decibels, of images with one shape.
double psnr(const Tensor& image, const Tensor& original);

}  // namespace fields
}  // namespace treadle
#pragma GCC visibility pop
