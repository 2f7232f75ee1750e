#include <png.h>

#include <bit>
#include <csetjmp>

#include "core/errors.h"
#include "core/function_ref.h"
#include "formats/file_contents.h"
#include "formats/images/codecs.h"

namespace treadle {
namespace {

class PngReader {
 public:
  PngReader(std::string_view bytes, const std::string& origin)
      : rest_(bytes),
        origin_(origin),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) fail<OutOfMemoryError>("{}: no memory to read it", origin);
    png_set_read_fn(png_, this, on_read);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage read() {
    guarded([&] {
      // The limit on sides has a clearer error below.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Compressed text and profiles could inflate to gigabytes, so only what is used is read.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    require_image_size(width, height, origin_);
    if (height * png_get_rowbytes(png_, info_) / max_deflate_expansion > rest_.size()) {
      reject("it is truncated");
    }
    int passes = 1;
    guarded([&] {
      png_set_expand(png_);  // palettes, fewer than 8 bits, and a transparent colour
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const bool wide = png_get_bit_depth(png_, info_) == 16;
    const Tensor pixels = Tensor::empty({height, width, png_get_channels(png_, info_)},
                                        wide ? DType::uint16 : DType::uint8);
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    guarded([&] {
      for (int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, pixels.data<png_byte>() + row % height * row_bytes, nullptr);
      }
    });
    png_uint_32 exif_size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_size, &exif);
    return {pixels, std::string(exif, exif + exif_size)};
  }

 private:
  [[noreturn]] void reject(std::string_view reason) const {
    fail<FormatError>("{}: the PNG is damaged: {}", origin_, reason);
  }

  // libpng leaves `work` by a jump, so that must hold nothing with a destructor.
  void guarded(FunctionRef<void()> work) {
    if (setjmp(png_jmpbuf(png_)) != 0) reject(reason_);  // NOLINT(cert-err52-cpp)
    work();
  }

  static void on_error(png_structp png, png_const_charp reason) {
    static_cast<PngReader*>(png_get_error_ptr(png))->reason_ = reason;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(to), count));
  }

  std::string_view rest_;
  const std::string& origin_;
  std::string reason_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

DecodedImage decode_png(std::string_view bytes, const std::string& origin) {
  return PngReader(bytes, origin).read();
}

std::string encode_png(const Tensor& pixels, const std::string& origin) {
  constexpr png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                     PNG_FORMAT_RGBA};
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.size(1)),
                  .height = static_cast<png_uint_32>(pixels.size(0)),
                  .format = formats[pixels.size(2) - 1]};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    fail<FileError>("{}: cannot make a PNG: {}", origin, image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace treadle
