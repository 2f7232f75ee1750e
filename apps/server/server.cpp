#include "server.h"

#include "api.h"
#include "core/log.h"
#include "http.h"
#include "warnings.h"

namespace treadle::server {

void serve(const Settings& settings) {
  const WarningRouter router;
  // A port that is taken shows before the models are loaded.
  HttpServer http(settings);
  Api api(settings, http.is_loopback());
  if (!http.is_loopback() && settings.api_key.empty()) {
    warn("anyone who can reach {} can use the server; set TREADLE_API_KEY", settings.host);
  }
  http.run(api);
}

}  // namespace treadle::server
