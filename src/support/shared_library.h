// A library that is loaded when first needed, so that the executable starts on machines that lack it.
#pragma once

#include <string>
#include <type_traits>

namespace autotune {

// It is never unloaded: drivers keep threads of their own.
class SharedLibrary {
 public:
  // A name with no slash is looked for as the system's loader does.
  explicit SharedLibrary(std::string name);

  explicit operator bool() const { return handle_ != nullptr; }
  // Why it could not be loaded, in the loader's words.
  const std::string& error() const { return error_; }

  // Throws EnvironmentError if there is no such function.
  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string name_;
  void* handle_;
  std::string error_;
};

// Declares a member for one function, in a struct whose first member is `SharedLibrary library`.
#define AUTOTUNE_IMPORT(name, ...)       \
  std::add_pointer_t<__VA_ARGS__> name = \
      library.function<__VA_ARGS__>(#name)  // NOLINT(bugprone-macro-parentheses)

}  // namespace autotune
