// The commands of components that the build leaves out.

#include "commands.h"
#include "core/errors.h"

namespace treadle::cli {

#ifdef TREADLE_WITHOUT_SERVER
ExitStatus run_serve(const Arguments& /*arguments*/) {
  fail<UnsupportedError>("this program was built with TREADLE_BUILD_SERVER off");
}
#endif

#ifdef TREADLE_WITHOUT_TRAINING
ExitStatus run_fit(const Arguments& /*arguments*/) {
  fail<UnsupportedError>("this program was built with TREADLE_BUILD_TRAINING off");
}

ExitStatus run_render(const Arguments& arguments) {
  return run_fit(arguments);
}
#endif

}  // namespace treadle::cli
