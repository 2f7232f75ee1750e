// `fit` and `render`.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/platform/files.h"
#include "core/thread_pool.h"
#include "fields/config.h"
#include "formats/json.h"
#include "paths.h"
#include "progress_bar.h"
#include "signals.h"
#include "tasks/devices.h"
#include "text/unicode.h"
#include "treadle/images.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* size_key = "image_size";

ImageSize size_of(const Tensor& image) {
  return {image.size(1), image.size(0)};
}

void require_png(const fs::path& output, const std::vector<std::string>& others) {
  if (const std::string ending = to_lower(output.extension().string());
      !ending.empty() && ending != ".png") {
    fail<ArgumentError>("{}: only PNG files can be written", output.string());
  }
  require_writable(output, others);
}

void refuse_picture_name(const fs::path& model) {
  const std::string ending = to_lower(model.extension().string());
  if (ending != ".png" && ending != ".jpg" && ending != ".jpeg") return;
  fail<ArgumentError>("{}: --output is for the field, not a picture; --render PNG draws one",
                      model.string());
}

// The text itself, or a file's.
std::string config_text(const std::string& given) {
  const size_t first = given.find_first_not_of(" \t\r\n");
  const bool is_text = first != std::string::npos && given[first] == '{';
  if (is_text) return Json::parse(given, "--config").dump();
  return Json::parse(platform::read_file(given, fields::max_config_bytes), given).dump();
}

// A side of 0 keeps the image's proportions.
ImageSize chosen_size(std::optional<ImageSize> wanted, ImageSize original) {
  ImageSize size = wanted.value_or(original);
  const auto follow = [](int64_t own, int64_t other, int64_t other_original) {
    return std::max<int64_t>((own * other + other_original / 2) / other_original, 1);
  };
  if (size.width == 0) size.width = follow(original.width, size.height, original.height);
  if (size.height == 0) size.height = follow(original.height, size.width, original.width);
  if (std::max(size.width, size.height) > max_image_side ||
      size.width * size.height > max_image_pixels) {
    fail<ArgumentError>("--size: {}x{} is more than {} pixels, or {} a side", size.width,
                        size.height, max_image_pixels, max_image_side);
  }
  return size;
}

// A smaller picture averages what its pixels cover.
Tensor rendered(const fields::Trainer& trainer, ImageSize size, ImageSize original) {
  const int64_t shrink = std::min((original.width + size.width - 1) / size.width,
                                  (original.height + size.height - 1) / size.height);
  return fields::render_image(trainer, size.width, size.height, std::min<int64_t>(shrink, 16));
}

void write_picture(const std::string& path, const Tensor& picture) {
  const Uninterrupted writing;
  write_png(path, picture);
  report(LogLevel::info, "wrote " + path);
}

fields::Trainer fit_with_progress(const Tensor& image, fields::FitOptions options,
                                  const std::string& name) {
  ProgressBar bar("Fitting " + name);
  options.progress = [&](int64_t step, int64_t steps, double psnr) {
    bar.update(static_cast<double>(step) / static_cast<double>(steps),
               fmt::format("PSNR {:.1f} dB", psnr));
  };
  return fields::fit_image(image, options);
}

ImageSize original_size(const std::string& model) {
  const Metadata metadata = load_metadata(model);
  const auto found = metadata.find(size_key);
  if (found == metadata.end()) return {};
  const Json size = Json::parse(found->second, model + ": " + size_key);
  const ImageSize original{size.at(0).as<int32_t>(), size.at(1).as<int32_t>()};
  if (original.width < 1 || original.height < 1) size.reject("must be positive");
  return original;
}

}  // namespace

ExitStatus run_fit(const Arguments& arguments) {
  const FieldArguments& own = arguments.field;
  const std::string model =
      own.model.value_or(fs::path(arguments.input).stem().string() + ".field.safetensors");
  if (own.size && !own.picture) fail<ArgumentError>("--size needs --render");
  std::vector<std::string> taken{arguments.input, own.fit.config.value_or(arguments.input)};
  require_writable(model, taken);
  refuse_picture_name(model);
  taken.push_back(model);
  if (own.picture) require_png(*own.picture, taken);

  const ThreadLimit threads(arguments.model_options.threads);
  fields::FitOptions options = own.fit;
  if (options.config) options.config = config_text(*options.config);
  options.trainer.device = choose_device(arguments.model_options.device);
  const Tensor image = read_image(arguments.input);
  const ImageSize original = size_of(image);
  const ImageSize size = chosen_size(own.size, original);

  const fields::Trainer trainer = fit_with_progress(image, options, arguments.input);
  {
    const Uninterrupted writing;
    trainer.save(model, false,
                 {{size_key, fmt::format("[{}, {}]", original.width, original.height)}});
    report(LogLevel::info, "wrote " + model);
  }
  const Tensor same_size = rendered(trainer, original, original);
  if (own.picture) {
    write_picture(*own.picture, size == original ? same_size : rendered(trainer, size, original));
  }
  print(fmt::format("PSNR {:.2f} dB after {} steps, with {} parameters for {} values\n",
                    fields::psnr(same_size, image), trainer.update_count(),
                    trainer.field().parameter_count(), image.element_count()));
  return ExitStatus::done;
}

ExitStatus run_render(const Arguments& arguments) {
  const FieldArguments& own = arguments.field;
  require_png(*own.picture, {*own.model});
  const ThreadLimit threads(arguments.model_options.threads);
  const auto trainer =
      fields::Trainer::load(*own.model, {.device = choose_device(arguments.model_options.device)});
  const fields::Field field = trainer.field();
  if (field.input_dims() != 2 || field.output_dims() > 4) {
    fail<UnsupportedError>("{}: an image has 2 inputs and up to 4 outputs, but this has {} and {}",
                           *own.model, field.input_dims(), field.output_dims());
  }
  ImageSize original = original_size(*own.model);
  if (original == ImageSize{}) {
    original = own.size.value_or(original);
    if (original.width == 0 || original.height == 0) {
      fail<ArgumentError>("{} doesn't say how large its image was; give --size WIDTHxHEIGHT",
                          *own.model);
    }
  }
  write_picture(*own.picture, rendered(trainer, chosen_size(own.size, original), original));
  return ExitStatus::done;
}

}  // namespace treadle::cli
