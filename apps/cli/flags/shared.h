#pragma once

// The flags that several commands have.

#include "arguments.h"
#include "flags/flag.h"

namespace treadle::cli {

inline constexpr const char* model_description = "A folder, or a Hugging Face NAME[@REVISION]";

Flag device_flag(ModelOptions& options);
Flag threads_flag(ModelOptions& options);
Flag tokenizer_flag(ModelOptions& options);
// --adapter, --compute-type and --threads.
Flags weight_flags(ModelOptions& options);

// --model, which is required unless it has a default, and how the model is run.
Section model_section(Arguments& arguments, const char* default_model = nullptr);
Section decoding_section(DecodingOptions& options, const Flags& more = {});
Section speed_section(ModelOptions& options, bool& prompt_lookup, const Flags& more);

}  // namespace treadle::cli
