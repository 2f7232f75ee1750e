#include "access.h"

#include "api_error.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

// Its time doesn't tell how much of a guess is right.
bool is_key(std::string_view guess, std::string_view key) {
  size_t difference = guess.size() ^ key.size();
  for (size_t index = 0; index < guess.size(); ++index) {
    difference |= static_cast<unsigned char>(guess[index] ^ key[index % key.size()]);
  }
  return difference == 0;
}

// Any other name may be a web site's that now resolves to this machine.
bool is_address_or_localhost(std::string_view host) {
  if (host.starts_with('[')) return true;
  host = host.substr(0, host.find(':'));
  return host.find_first_not_of("0123456789.") == std::string_view::npos ||
         to_lower(host) == "localhost";
}

}  // namespace

void check_access(const Request& request, std::string_view api_key, bool is_loopback) {
  if (!api_key.empty()) {
    constexpr std::string_view scheme = "bearer ";
    const std::string_view given = request.authorization;
    if (to_lower(given.substr(0, scheme.size())) == scheme &&
        is_key(given.substr(scheme.size()), api_key)) {
      return;
    }
    throw ApiError(401, "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\"",
                   "", "invalid_api_key");
  }
  if (!request.origin.empty()) {
    throw ApiError(403, "a server with no API key refuses requests from web pages");
  }
  if (is_loopback && !is_address_or_localhost(request.host)) {
    throw ApiError(
        403, fmt::format(
                 "a server with no API key refuses the host name {}; use its address, or localhost",
                 shown(request.host)));
  }
}

}  // namespace treadle::server
