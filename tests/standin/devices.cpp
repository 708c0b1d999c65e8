// Devices, contexts and modules.
#include <elf.h>

#include <cstdio>
#include <fstream>
#include <span>
#include <sstream>

#include "tests/standin/objects.hpp"

using namespace standin;

namespace {

// It has no destructor, since exit handlers may still call.
struct ContextStack {
  std::array<CUcontext, 16> contexts{};
  std::size_t size = 0;

  [[nodiscard]] CUcontext top() const { return size == 0 ? nullptr : contexts[size - 1]; }
  void push(CUcontext context) { contexts.at(size++) = context; }
  void pop() { size -= size == 0 ? 0 : 1; }
  void erase(CUcontext context) {
    size -= std::ranges::remove(std::span(contexts).first(size), context).size();
  }
};
thread_local ContextStack t_contexts;

int device_count() { return setting("STANDIN_DEVICES", 2); }

CUcontext new_context(CUdevice device) {
  require(device >= 0 && device < device_count(), CUDA_ERROR_INVALID_DEVICE);
  CUcontext context = pool<CUctx_st>().create();
  static unsigned long long contexts = 0;
  *context = {++contexts, device};
  return context;
}

// A cubin's sections, with any PTX among them, come before their table.
CUmodule load(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  CUmodule module = pool<CUmod_st>().create();
  module->text = std::string_view(bytes).starts_with(ELFMAG)
                     ? std::string(bytes, static_cast<const Elf64_Ehdr*>(image)->e_shoff)
                     : std::string(bytes);
  return module;
}

CUmodule load_file(const char* path) {
  const std::ifstream file(path);
  require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND);
  return load((std::ostringstream() << file.rdbuf()).str().c_str());
}

CUfunction function_in(CUmod_st& module, const std::string& name) {
  require(module.text.find(".entry " + name + "(") != std::string::npos, CUDA_ERROR_NOT_FOUND);
  const int target = std::stoi(module.text.substr(module.text.find("sm_") + 3));
  CUfunc_st function{name, target, name == "inlane_fill", &module};
  if (module.text.find(name + "_param_6") != std::string::npos) {
    function.parameters += 2;  // Triton's hidden pointers
  }
  return &module.functions.try_emplace(name, function).first->second;
}

CUkernel kernel_in(CUmod_st& module, const std::string& name) {
  CUfunction function = function_in(module, name);
  CUfunc_st& made = module.kernels.try_emplace(name, *function).first->second;
  made.function = function;
  return reinterpret_cast<CUkernel>(&made);
}

std::vector<std::string> names_in(const CUmod_st& module) {
  constexpr std::string_view kEntry = ".entry ";
  const std::string& text = module.text;
  std::vector<std::string> names;
  for (std::size_t at = text.find(kEntry); at != std::string::npos; at = text.find(kEntry, at)) {
    at += kEntry.size();
    names.push_back(text.substr(at, text.find('(', at) - at));
  }
  return names;
}

template <class Part, class Find>
void enumerate(Part* parts, std::size_t count, CUmod_st& module, Find find) {
  const std::vector<std::string> names = names_in(module);
  for (std::size_t i = 0; i < std::min(count, names.size()); ++i) {
    parts[i] = find(module, names[i]);
  }
}

}  // namespace

CUcontext standin::current_context() {
  require(t_contexts.size > 0, CUDA_ERROR_INVALID_CONTEXT);
  return t_contexts.top();
}

CUresult cuInit(unsigned /*flags*/) {
  return api([] { require(device_count() > 0, CUDA_ERROR_NO_DEVICE); });
}

CUresult cuDeviceGetCount(int* count) {
  return api([&] { *count = device_count(); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  return api([&] { std::snprintf(name, static_cast<std::size_t>(size), "the stand-in driver"); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return api([&] {
    static std::map<CUdevice, CUcontext> primary;
    if (!primary.contains(device)) {
      primary.emplace(device, new_context(device));
    }
    *context = primary[device];
  });
}

extern "C" [[gnu::visibility("default")]] CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/,
                                                                  CUdevice device) {
  return api([&] { t_contexts.push(*context = new_context(device)); });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return api([&] {
    t_contexts.erase(context);
    pool<CUctx_st>().destroy(&live(context));
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return api([&] {
    t_contexts.pop();
    if (context != nullptr) {
      t_contexts.push(context);
    }
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return api([&] { *context = t_contexts.top(); });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return api([&] { t_contexts.push(&live(context)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return api([&] {
    *context = current_context();
    t_contexts.pop();
  });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return api([&] { *id = live(context == nullptr ? current_context() : context).id; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api([&] { *device = current_context()->device; });
}

CUresult cuCtxSynchronize() {
  return api([] {
    forbid_during_capture(true);
    drain();
    finish_launches();
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return api([&] {
    forbid_during_capture();
    pool<CUmod_st>().destroy(&live(module));
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return api([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION);
    *value = function->target;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return api([&] { *module = load(image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return api([&] { *module = load(image); });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return api([&] { *module = load_file(path); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return api([&] { *function = function_in(live(module), name); });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* /*jit_options*/,
                           void** /*jit_values*/, unsigned /*jit_count*/, CUlibraryOption* /*options*/,
                           void** /*values*/, unsigned /*count*/) {
  return api([&] { *library = reinterpret_cast<CUlibrary>(load(code)); });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* /*jit_options*/,
                               void** /*jit_values*/, unsigned /*jit_count*/, CUlibraryOption* /*options*/,
                               void** /*values*/, unsigned /*count*/) {
  return api([&] { *library = reinterpret_cast<CUlibrary>(load_file(path)); });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return api([&] { *module = &live(reinterpret_cast<CUmodule>(library)); });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return api([&] { *kernel = kernel_in(live(reinterpret_cast<CUmodule>(library)), name); });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return api([&] { *count = static_cast<unsigned>(names_in(live(module)).size()); });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return api(
      [&] { *count = static_cast<unsigned>(names_in(live(reinterpret_cast<CUmodule>(library))).size()); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned count, CUmodule module) {
  return api([&] { enumerate(functions, count, live(module), function_in); });
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned count, CUlibrary library) {
  return api([&] { enumerate(kernels, count, live(reinterpret_cast<CUmodule>(library)), kernel_in); });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return api([&] {
    current_context();
    *function = reinterpret_cast<CUfunction>(kernel)->function;
  });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return api([&] { *module = function->module; });
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return api([&] {
    require(function->function == nullptr, CUDA_ERROR_INVALID_HANDLE);
    *name = function->name.c_str();
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return api([&] {
    static constexpr std::array<std::size_t, 8> kOffsets = {0, 8, 16, 24, 28, 32, 40, 48};
    require(index < function->parameters);
    *offset = kOffsets.at(index);
    *size = kOffsets.at(index + 1) - *offset;
  });
}
