#include "host/runtime/backends.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <cstdlib>
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleName = "libwarmstart-cuda.so";

int local_rank = 0;

std::vector<fs::path>& package_folders() {
  static std::vector<fs::path> folders;
  return folders;
}

/// A process holds one library of each name. If the module brought the toolkit's cuBLAS, a later
/// `import torch` would get that, and not the release that it was installed with.
void load_cublas_of_pip() {
  for (const fs::path& folder : package_folders()) {
    for (const char* package : {"nvidia/cu" WARMSTART_CUDA_MAJOR, "nvidia/cublas"}) {
      const fs::path library = folder / package / "lib/libcublas.so." WARMSTART_CUDA_MAJOR;
      if (dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
    }
  }
}

}  // namespace

fs::path module_path(const std::string& name) {
  // This code is in the program or in the Python extension. The loader names the program as it was
  // typed, which may be no path.
  Dl_info info{};
  std::error_code ignored;
  const bool library =
      dladdr(&local_rank, &info) != 0 && std::string_view(info.dli_fname).ends_with(".so");
  const fs::path folder =
      (library ? fs::path(info.dli_fname) : fs::read_symlink("/proc/self/exe", ignored))
          .parent_path();
  const fs::path installed = folder / WARMSTART_MODULE_FOLDER / name;
  return fs::exists(installed, ignored) ? installed : folder / name;
}

void set_local_rank(int rank) { local_rank = rank; }

void set_package_folders(std::vector<fs::path> folders) { package_folders() = std::move(folders); }

std::unique_ptr<kernels::Backend> load_cuda_module(const fs::path& module) {
  load_cublas_of_pip();
  // Never closed: the CUDA runtime inside it has handlers to run at exit.
  void* handle = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw std::runtime_error(fmt::format("the CUDA module does not load: {}", dlerror()));
  }
  const auto entry = reinterpret_cast<kernels::ModuleEntry>(dlsym(handle, kernels::kModuleEntry));
  if (entry == nullptr) {
    throw std::runtime_error(
        fmt::format("{} is not this release's CUDA module; rebuild it", module.string()));
  }
  return std::unique_ptr<kernels::Backend>(entry(local_rank));
}

std::unique_ptr<kernels::Backend> open_cuda_backend() {
  if (const char* named = std::getenv("WARMSTART_CUDA_MODULE")) return load_cuda_module(named);
  const fs::path module = module_path(kModuleName);
  // Looking for the driver first spares machines without one from loading cuBLAS.
  std::vector<std::string> lacks;
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr)
    lacks.emplace_back("no NVIDIA driver is installed");
  if (!fs::exists(module))
    lacks.emplace_back(
        "this build has no CUDA module (./dev build makes it if nvcc is on the PATH)");
  if (!lacks.empty()) throw std::runtime_error(fmt::format("{}", fmt::join(lacks, ", and ")));
  return load_cuda_module(module);
}

OpenBackend open_backend(BackendChoice choice, int threads) {
  std::string reason;
  if (choice != BackendChoice::kCpu) {
    try {
      return {open_cuda_backend(), ""};
    } catch (const std::exception& error) {
      reason = error.what();
    }
    if (choice == BackendChoice::kCuda) {
      throw std::invalid_argument(
          fmt::format("backend cuda is not available: {}; use --backend cpu or auto", reason));
    }
  }
  return {kernels::make_cpu_backend(threads), reason};
}

std::shared_ptr<kernels::Backend> backend_for(const RunOptions& run) {
  const int threads = resolve_threads(run.threads);
  if (run.session != nullptr && run.session->backend) return run.session->backend;
  OpenBackend open = open_backend(run.backend, threads);
  if (!open.fallback_reason.empty() && run.on_fallback) run.on_fallback(open.fallback_reason);
  if (run.session == nullptr) return std::move(open.backend);
  return run.session->backend = std::move(open.backend);
}

std::shared_ptr<kernels::Backend> cpu_backend_for(const RunOptions& run) {
  if (run.backend == BackendChoice::kCuda) backend_for(run);
  return kernels::make_cpu_backend(resolve_threads(run.threads));
}

Workers workers_for(const EstimateOptions& estimate, const RunOptions& run) {
  if (estimate.method == Method::kExact) return {cpu_backend_for(run), nullptr};
  return {backend_for(run), run.session != nullptr ? run.session->team : nullptr};
}

}  // namespace warmstart
