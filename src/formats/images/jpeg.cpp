#include <csetjmp>
#include <cstdio>
// Only after that:
#include <jerror.h>
#include <jpeglib.h>

#include "core/errors.h"
#include "core/function_ref.h"
#include "formats/images/codecs.h"
#include "treadle/elementwise.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// Each scan of a progressive file goes over the whole image. Encoders write about ten.
constexpr int max_scans = 200;

class JpegReader {
 public:
  explicit JpegReader(const std::string& origin) : origin_(origin) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  DecodedImage read(std::string_view bytes) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    require_image_size(jpeg_.image_width, jpeg_.image_height, origin_);
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    const Tensor pixels = Tensor::empty(
        {jpeg_.output_height, jpeg_.output_width, jpeg_.output_components}, DType::uint8);
    guarded([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = pixels.data<JSAMPLE>() + jpeg_.output_scanline * pixels.stride(0);
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    return {jpeg_.out_color_space == JCS_CMYK ? colours_of_inks(pixels) : pixels, exif()};
  }

 private:
  // Such files hold how much of each ink is absent.
  static Tensor colours_of_inks(const Tensor& inks) {
    const Tensor shares = astype(inks, DType::float32);
    return astype(round(slice(shares, 2, 0, 3) * slice(shares, 2, 3, 4) / 255), DType::uint8);
  }

  std::string exif() const {
    constexpr std::string_view tag("Exif\0\0", 6);
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(tag)) return std::string(data.substr(tag.size()));
    }
    return {};
  }

  // libjpeg leaves `work` by a jump, so that must hold nothing with a destructor.
  void guarded(FunctionRef<void()> work) {
    if (setjmp(jump_) != 0) {  // NOLINT(cert-err52-cpp)
      fail<FormatError>("{}: cannot read the JPEG: {}", origin_, reason_);
    }
    work();
  }

  [[noreturn]] static void stop(j_common_ptr jpeg, const char* reason) {
    auto& reader = *static_cast<JpegReader*>(jpeg->client_data);
    reader.reason_ = reason;
    std::longjmp(reader.jump_, 1);  // NOLINT(cert-err52-cpp)
  }

  static void on_error(j_common_ptr jpeg) {
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    stop(jpeg, static_cast<JpegReader*>(jpeg->client_data)->ran_out_ ? "it is truncated" : reason);
  }

  // Where data is missing, libjpeg only warns, and goes on with grey.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    auto& reader = *static_cast<JpegReader*>(jpeg->client_data);
    reader.ran_out_ |= code == JWRN_JPEG_EOF;
    // A plain file may lack only its end marker, but a progressive one may lack whole scans.
    if (reader.ran_out_ && (code == JWRN_HIT_MARKER || reader.jpeg_.progressive_mode != FALSE)) {
      stop(jpeg, "it is truncated");
    }
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      on_error(jpeg);
    }
  }

  static void on_progress(j_common_ptr jpeg) {
    if (static_cast<JpegReader*>(jpeg->client_data)->jpeg_.input_scan_number > max_scans) {
      stop(jpeg, "it has more than 200 scans");
    }
  }

  const std::string& origin_;
  std::string reason_;
  bool ran_out_ = false;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf jump_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin) {
  return JpegReader(origin).read(bytes);
}

}  // namespace treadle
