#include "treadle/images.h"

#include "core/platform/files.h"
#include "core/platform/write_file.h"
#include "formats/elements.h"
#include "formats/images/codecs.h"
#include "ops/checks.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr int64_t max_file_bytes = int64_t{1} << 30;

// From 1 to 8, and 1 if the first directory has none.
uint32_t orientation_in(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  constexpr uint32_t orientation_tag = 0x112;
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + 12 * index;
    if (number(entry, 2) == orientation_tag) return number(entry + 8, 2);
  }
  return 1;
}

Tensor upright(Tensor pixels, uint32_t orientation) {
  if (orientation < 1 || orientation > 8) return pixels;
  if (orientation > 4) pixels = swapaxes(pixels, 0, 1);
  const uint32_t corner = (orientation - 1) % 4;  // where the first pixel belongs, clockwise
  if (corner == 1 || corner == 2) pixels = flip(pixels, 1);
  return corner >= 2 ? flip(pixels, 0) : pixels;
}

}  // namespace

void require_image_size(int64_t width, int64_t height, const std::string& origin) {
  if (width * height <= max_image_pixels && std::max(width, height) <= max_image_side) return;
  fail<FormatError>("{}: it has {} × {} pixels, and the limit is {} in all and {} a side", origin,
                    width, height, max_image_pixels, max_image_side);
}

Tensor read_image(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const std::string_view bytes = bytes_of(*file);
  const bool is_png = bytes.starts_with("\x89PNG");
  if (!is_png && !bytes.starts_with("\xFF\xD8")) {
    fail<FormatError>("{}: it is {}", path.string(),
                      bytes.empty() ? "empty" : "neither a PNG nor a JPEG image");
  }
  platform::check_file_size(file->bytes(), max_file_bytes, path.string());
  const auto [pixels, exif] = (is_png ? decode_png : decode_jpeg)(bytes, path.string());
  const Tensor turned = contiguous(upright(pixels, orientation_in(exif)));
  return astype(turned, DType::float32) / (pixels.dtype() == DType::uint16 ? 65535 : 255);
}

void write_png(const std::filesystem::path& path, const Tensor& image) {
  require_floating(image, "write_png");
  if (image.rank() != 3 || image.element_count() == 0 || image.size(2) > 4) {
    fail<ArgumentError>("write_png: the image must be [height, width, 1 to 4], not {}",
                        describe(image));
  }
  require_image_size(image.size(1), image.size(0), path.string());
  const Tensor levels = round(clip(astype(stop_gradient(image), DType::float32), 0, 1) * 255);
  platform::write_file(path, encode_png(readable(levels, DType::uint8), path.string()));
}

}  // namespace treadle
