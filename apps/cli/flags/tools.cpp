// The flags of the commands that run no task: convert, inspect, info, fit and render.

#include <fmt/core.h>

#include "flags/flags.h"
#include "flags/shared.h"
#include "flags/values.h"

namespace treadle::cli {
namespace {

Flag model_argument(Arguments& arguments) {
  return {"MODEL", positional, model_description, into(arguments.model, read_name), Flag::required};
}

Flag json_flag(Arguments& arguments) {
  return switch_flag("--json", "Print a JSON object", arguments.json);
}

Flags rendering_flags(Arguments& arguments) {
  return {
      {"--size", "WxH", "Of the PNG, by default the image's; 800x or x600 keep its shape",
       into(arguments.field.size, read_size)},
      device_flag(arguments.model_options),
      threads_flag(arguments.model_options),
  };
}

}  // namespace

Sections convert_flags(Arguments& arguments) {
  const Flags own{
      model_argument(arguments),
      {"-o,--output", "DIR", "A new or empty folder", into(arguments.output_folder, read_name),
       Flag::required},
  };
  return {{main_heading, joined(own, weight_flags(arguments.model_options))}};
}

Sections inspect_flags(Arguments& arguments) {
  return {{main_heading, {model_argument(arguments), json_flag(arguments)}}};
}

Sections info_flags(Arguments& arguments) {
  return {{main_heading, {json_flag(arguments)}}};
}

Sections fit_flags(Arguments& arguments) {
  FieldArguments& field = arguments.field;
  fields::FitOptions& options = field.fit;
  const Flags own{
      {"IMAGE", positional, "A PNG or a JPEG file", into(arguments.input, read_name),
       Flag::required},
      {"--config", "JSON", "A tiny-cuda-nn config: a file, or the text itself",
       into(options.config, read_name)},
      {"--steps", "N", "Default: from the image's size", into(options.steps, integer_from(1))},
      {"--batch-size", "N", fmt::format("Points in each step ({})", options.batch_size),
       into(options.batch_size, integer_from(1))},
      {"--seed", "S",
       fmt::format("Of the first parameters and the points ({})", options.trainer.seed),
       into(options.trainer.seed, read_seed)},
      {"-o,--output", "FILE", "The model; by default NAME.field.safetensors, here",
       into(field.model, read_name)},
      {"--render", "PNG", "Also draw the model into this file", into(field.picture, read_name)},
  };
  return {{main_heading, joined(own, rendering_flags(arguments))}};
}

Sections render_flags(Arguments& arguments) {
  FieldArguments& field = arguments.field;
  const Flags own{
      {"MODEL", positional, "A file that `fit` wrote", into(field.model, read_name),
       Flag::required},
      {"-o,--output", "PNG", "The file to write", into(field.picture, read_name), Flag::required},
  };
  return {{main_heading, joined(own, rendering_flags(arguments))}};
}

}  // namespace treadle::cli
