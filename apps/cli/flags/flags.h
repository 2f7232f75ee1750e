#pragma once

// Each command's flags, which store into `arguments`. A flag has the name of its Python keyword,
// with dashes, but for those that docs/cli.md lists.

#include "arguments.h"
#include "flags/flag.h"

namespace treadle::cli {

Sections translate_flags(Arguments& arguments);
Sections generate_flags(Arguments& arguments);
Sections chat_flags(Arguments& arguments);
Sections serve_flags(Arguments& arguments);
Sections transcribe_flags(Arguments& arguments);
Sections embed_flags(Arguments& arguments);
Sections classify_flags(Arguments& arguments);
Sections rerank_flags(Arguments& arguments);
Sections score_flags(Arguments& arguments);
Sections convert_flags(Arguments& arguments);
Sections inspect_flags(Arguments& arguments);
Sections fit_flags(Arguments& arguments);
Sections render_flags(Arguments& arguments);
Sections info_flags(Arguments& arguments);

}  // namespace treadle::cli
