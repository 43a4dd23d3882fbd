#include "support/shared_library.h"

#include <dlfcn.h>

#include "support/error.h"

namespace autotune {

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) error_ = dlerror();
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw EnvironmentError(name_ + " has no function " + name,
                           "it is too old, or not the library that was meant");
  }
  return address;
}

}  // namespace autotune
