#pragma once

#include "arguments.h"

// Each checks its usage and its input files before it loads a model.
namespace treadle::cli {

ExitStatus run_translate(const Arguments& arguments);
ExitStatus run_generate(const Arguments& arguments);
ExitStatus run_chat(const Arguments& arguments);
ExitStatus run_serve(const Arguments& arguments);
ExitStatus run_transcribe(const Arguments& arguments);
ExitStatus run_embed(const Arguments& arguments);
ExitStatus run_classify(const Arguments& arguments);
ExitStatus run_rerank(const Arguments& arguments);
ExitStatus run_score(const Arguments& arguments);
ExitStatus run_convert(const Arguments& arguments);
ExitStatus run_inspect(const Arguments& arguments);
ExitStatus run_fit(const Arguments& arguments);
ExitStatus run_render(const Arguments& arguments);
ExitStatus run_info(const Arguments& arguments);

}  // namespace treadle::cli
