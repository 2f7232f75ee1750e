// Beast is slow to compile, so no other file includes it.

#include "request_reader.h"

// clang-format off
#include <utility>  // Boost 1.74 forgets to include it
// clang-format on

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>
#include <limits>

#include "api_error.h"
#include "settings.h"

namespace treadle::server {
namespace {

namespace http = boost::beast::http;

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (size_t at = 0; at < target.size(); ++at) {
    uint8_t byte = 0;
    const std::string_view digits = target.substr(at + 1, 2);
    const bool is_escape =
        target[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    path += is_escape ? static_cast<char>(byte) : target[at];
    if (is_escape) at += 2;
  }
  return path;
}

}  // namespace

struct RequestReader::Parser : http::request_parser<http::string_body> {};

RequestReader::RequestReader(Admit admit)
    : admit_(std::move(admit)), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(Limits::head_bytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
}

RequestReader::~RequestReader() = default;

bool RequestReader::read_some(std::string& input) {
  if (input.empty() || is_done()) return false;
  const bool had_head = has_head();
  boost::system::error_code error;
  input.erase(0, parser_->put(boost::asio::buffer(input), error));
  const bool lacks_input = error == http::error::need_more;
  if (error == http::error::header_limit || (lacks_input && input.size() > Limits::head_bytes)) {
    throw ApiError(431, fmt::format("the headers take more than {} bytes", Limits::head_bytes));
  }
  if (lacks_input) return false;
  if (error) throw ApiError(400, "the request is not valid HTTP: " + error.message());
  if (!had_head && has_head()) take_head();
  body_bytes_ = std::ssize(parser_->get().body());
  check_size(body_bytes_);
  if (is_done()) request_.body = std::move(parser_->get().body());
  return true;
}

bool RequestReader::has_begun() const {
  return parser_->got_some();
}

bool RequestReader::has_head() const {
  return parser_->is_header_done();
}

bool RequestReader::is_done() const {
  return parser_->is_done();
}

void RequestReader::take_head() {
  const auto& message = parser_->get();
  request_ = {.method = std::string(message.method_string()),
              .path = path_of(std::string(message.target())),
              .host = std::string(message[http::field::host]),
              .origin = std::string(message[http::field::origin]),
              .authorization = std::string(message[http::field::authorization]),
              .content_type = std::string(message[http::field::content_type])};
  const bool takes_chunks = message.version() >= 11;
  framing_ = {
      .takes_chunks = takes_chunks,
      .keeps_alive = takes_chunks && message.keep_alive(),
      .omits_body = message.method() == http::verb::head,
      .awaits_continue = boost::beast::iequals(message[http::field::expect], "100-continue")};
  body_limit_ = admit_(request_);
  check_size(parser_->content_length().value_or(0));
}

void RequestReader::check_size(uint64_t bytes) const {
  if (std::cmp_less_equal(bytes, body_limit_)) return;
  throw ApiError(413, fmt::format("the body is larger than the limit of {} bytes", body_limit_));
}

std::string reason_for(int status) {
  return std::string(http::obsolete_reason(http::int_to_status(status)));
}

}  // namespace treadle::server
