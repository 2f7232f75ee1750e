#pragma once

// Pixels are uint8 or uint16 [height, width, channels], in the machine's byte order. `origin` names
// the file in errors.

#include <string>
#include <string_view>

#include "treadle/tensor.h"

namespace treadle {

struct DecodedImage {
  Tensor pixels;
  std::string exif;  // from its TIFF header on, or empty
};

DecodedImage decode_png(std::string_view bytes, const std::string& origin);
DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin);
// Of contiguous uint8 pixels.
std::string encode_png(const Tensor& pixels, const std::string& origin);

// Throws a FormatError for more than `max_image_pixels`.
void require_image_size(int64_t width, int64_t height, const std::string& origin);

}  // namespace treadle
