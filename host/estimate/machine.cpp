#include "host/estimate/machine.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <stdexcept>

#include "host/bad_input.hpp"
#include "host/estimate/shared_sums.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleName = "libwarmstart-cuda.so";
constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// The number after `label` in a file of the kernel's, or its first word for an empty label.
double read_number(const fs::path& file, const std::string& label, double otherwise) {
  std::ifstream in(file);
  std::string word;
  while (!label.empty() && in >> word && word != label) {
  }
  double value = 0;
  return in >> value ? value : otherwise;
}

/// The lowest limit on this process's control group and its ancestors, in version 1 or 2.
double control_group_limit() {
  double limit = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const fs::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    const char* file = unified ? "memory.max" : "memory.limit_in_bytes";
    fs::path group = fs::path(line.substr(line.rfind(':') + 1)).relative_path();
    for (;; group = group.parent_path()) {
      limit = std::min(limit, read_number(root / group / file, "", kUnlimited));
      if (group.empty()) break;
    }
  }
  return limit;
}

int local_rank = 0;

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

const char* version() { return WARMSTART_VERSION; }

int resolve_threads(int requested) {
  if (requested < 0 || requested > kMostThreads) {
    throw std::invalid_argument(fmt::format(
        "threads = {} is out of range; give 1 to {}, or 0 for all cores", requested, kMostThreads));
  }
  return requested > 0 ? requested : std::min(omp_get_max_threads(), kMostThreads);
}

std::unique_ptr<kernels::Backend> load_cuda_module(const fs::path& module) {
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

std::shared_ptr<kernels::Backend> backend_for(const EstimateOptions& estimate,
                                              const RunOptions& run) {
  const int threads = resolve_threads(run.threads);
  // The exact method runs on the CPU, but asking for a GPU that is missing is still an error.
  const bool exact = estimate.method == Method::kExact;
  if (exact && run.backend != BackendChoice::kCuda) return kernels::make_cpu_backend(threads);
  Session alone;
  Session& session = run.session != nullptr ? *run.session : alone;
  if (!session.backend) {
    OpenBackend open = open_backend(run.backend, threads);
    if (!open.fallback_reason.empty() && run.on_fallback) run.on_fallback(open.fallback_reason);
    session.backend = std::move(open.backend);
  }
  if (exact) return kernels::make_cpu_backend(threads);
  return session.team != nullptr ? share_backend(session.backend, *session.team) : session.backend;
}

double available_memory() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const auto own = [](const char* label) {
    return 1024 * read_number("/proc/self/status", label, 0);
  };
  double bytes = 1024 * read_number("/proc/meminfo", "MemAvailable:", physical / 1024);
  bytes = std::min(bytes, control_group_limit() - own("VmRSS:"));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    bytes = std::min(bytes, static_cast<double>(limit.rlim_cur) - own("VmSize:"));
  }
  return std::max(bytes, 0.0);
}

void require_memory(double bytes, const std::string& remedy) {
  // Asking the system takes longer than the smallest jobs do.
  if (bytes < 1e7) return;
  if (const double available = available_memory(); bytes > available) {
    throw bad_input("this job needs at least {:.3g} GB of memory and {:.3g} GB is available; {}",
                    bytes / 1e9, available / 1e9, remedy);
  }
}

}  // namespace warmstart
