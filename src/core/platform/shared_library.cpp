#include "core/platform/shared_library.h"

#include <dlfcn.h>

namespace treadle::platform {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) failure_ = dlerror();
}

void* SharedLibrary::find(const std::string& symbol) const {
  return handle_ == nullptr ? nullptr : dlsym(handle_, symbol.c_str());
}

}  // namespace treadle::platform
