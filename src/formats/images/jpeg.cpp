#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <span>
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

struct Outline {
  int scans = 0;
  std::string_view exif;
};

// libjpeg would count the scans only as it decodes them, and takes quadratic time to keep segments.
// A marker is 0xFF and a code. Most have a segment, whose 16-bit size counts itself.
Outline outline_of(std::string_view bytes) {
  constexpr uint8_t start_of_image = 0xD8;
  constexpr uint8_t start_of_scan = 0xDA;
  constexpr std::string_view exif_tag("Exif\0\0", 6);
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(bytes[at]); };
  Outline outline;
  for (size_t at = 0; (at = bytes.find('\xFF', at)) != bytes.npos && at + 4 <= bytes.size();) {
    const uint8_t code = byte(++at);
    if (code == JPEG_EOI) break;  // phones add previews and video after it
    if (code <= 1 || code == 0xFF || (code >= JPEG_RST0 && code <= start_of_image)) continue;
    const size_t size = std::max(byte(at + 1) << 8 | byte(at + 2), 2);
    const std::string_view segment = bytes.substr(at + 3, size - 2);
    if (code == start_of_scan) ++outline.scans;
    if (code == JPEG_APP0 + 1 && outline.exif.empty() && segment.starts_with(exif_tag)) {
      outline.exif = segment.substr(exif_tag.size());
    }
    at += 1 + size;
  }
  return outline;
}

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
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_read_header(&jpeg_, TRUE);
    });
    require_image_size(jpeg_.image_width, jpeg_.image_height, origin_);
    if (least_bytes() > std::ssize(bytes)) reject("it is truncated");
    const Outline outline = outline_of(bytes);
    if (outline.scans > max_scans) reject(fmt::format("it has more than {} scans", max_scans));
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    const Tensor pixels = Tensor::empty(
        {jpeg_.output_height, jpeg_.output_width, jpeg_.output_components}, DType::uint8);
    guarded([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = pixels.data<JSAMPLE>() + jpeg_.output_scanline * pixels.stride(0);
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    return {jpeg_.out_color_space == JCS_CMYK ? colours_of_inks(pixels) : pixels,
            std::string(outline.exif)};
  }

 private:
  // Such files hold how much of each ink is absent.
  static Tensor colours_of_inks(const Tensor& inks) {
    const Tensor shares = astype(inks, DType::float32);
    return astype(round(slice(shares, 2, 0, 3) * slice(shares, 2, 3, 4) / 255), DType::uint8);
  }

  // A Huffman code takes a bit or more for each block. An arithmetic one may take next to nothing.
  int64_t least_bytes() const {
    if (jpeg_.arith_code != FALSE) return 0;
    int64_t blocks = 0;
    for (const jpeg_component_info& component : std::span(jpeg_.comp_info, jpeg_.num_components)) {
      blocks += int64_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return blocks / 8;
  }

  [[noreturn]] void reject(std::string_view reason) const {
    fail<FormatError>("{}: cannot read the JPEG: {}", origin_, reason);
  }

  // libjpeg leaves `work` by a jump, so that must hold nothing with a destructor.
  void guarded(FunctionRef<void()> work) {
    if (setjmp(jump_) != 0) reject(reason_);  // NOLINT(cert-err52-cpp)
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

  const std::string& origin_;
  std::string reason_;
  bool ran_out_ = false;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, const std::string& origin) {
  return JpegReader(origin).read(bytes);
}

}  // namespace treadle
