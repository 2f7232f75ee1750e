#include "commands.h"
#include "console.h"
#include "core/errors.h"
#include "core/platform/environment.h"
#include "loading.h"
#include "server/server.h"

namespace treadle::cli {

ExitStatus run_serve(const Arguments& arguments) {
  server::Settings settings = arguments.server;
  settings.options = arguments.model_options;
  if (settings.api_key.empty()) {
    settings.api_key = platform::environment_variable("TREADLE_API_KEY").value_or("");
  }
  if (settings.devices.empty()) settings.devices = {settings.options.device};
  if (settings.options.tensor_parallel && settings.models.size() * settings.devices.size() > 1) {
    fail<ArgumentError>("--tensor-parallel takes one model and one kind of device");
  }
  settings.options.device = settings.devices.front();
  if (followed_first_rank(settings.models.front().location, settings.options)) {
    return ExitStatus::done;
  }
  // Unlike in the other commands, a message that comes again is news.
  set_log_handler(report);
  server::serve(settings);
  return ExitStatus::done;
}

}  // namespace treadle::cli
