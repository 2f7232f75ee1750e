#include "treadle/convert.h"

#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "progress_bar.h"
#include "signals.h"

namespace treadle::cli {

ExitStatus run_convert(const Arguments& arguments) {
  {
    const Uninterrupted writing;
    ProgressBar bar("Converting " + arguments.model);
    const auto show = [&](double done, double total) {
      bar.update(done / total, fmt::format("{:.0f} million parameters", done / 1e6));
    };
    convert(arguments.model, *arguments.output_folder, arguments.model_options,
            {.cancelled = is_interrupted, .progress = show});
  }
  report(LogLevel::info, "wrote " + *arguments.output_folder);
  return ExitStatus::done;
}

}  // namespace treadle::cli
