#pragma once

#include <dlfcn.h>

#include <string>

#include "kernels/device.h"

namespace graft::cuda {

// A shared library that is loaded on first use and stays loaded: from the loader's path, or else from the
// toolkit that graft was built with.
class Library {
 public:
  explicit Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) handle_ = dlopen((GRAFT_CUDA_LIBRARY_DIR "/" + name).c_str(), RTLD_NOW);
    if (handle_ == nullptr)
      throw DeviceFailure("cannot load {}. Install it, or add its folder to LD_LIBRARY_PATH.", name);
  }

  template <typename Function>
  Function* Find(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) throw DeviceFailure("a CUDA library is too old: it has no {}", name);
    return reinterpret_cast<Function*>(found);
  }

 private:
  void* handle_;
};

}  // namespace graft::cuda

// Declares a member that is the function of the same name in the member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define GRAFT_IMPORT(name) decltype(::name)* name = library.Find<decltype(::name)>(#name)
