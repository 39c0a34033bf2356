// Finds and opens the back end that a run asks for.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include "host/runtime/session.hpp"

namespace warmstart {

/// Where a module of this build lies: beside the program, or in its installation's library folder.
std::filesystem::path module_path(const std::string& name);

/// Decides which of a node's GPUs this process takes.
void set_local_rank(int rank);

/// Python's `sys.path`. A cuBLAS that pip has put there goes before the toolkit's.
void set_package_folders(std::vector<std::filesystem::path> folders);

/// Loads a CUDA module and opens its device. Throws std::runtime_error with the reason otherwise.
std::unique_ptr<kernels::Backend> load_cuda_module(const std::filesystem::path& module);

/// The same for the module that WARMSTART_CUDA_MODULE names, or else the one beside this program.
std::unique_ptr<kernels::Backend> open_cuda_backend();

struct OpenBackend {
  std::unique_ptr<kernels::Backend> backend;
  std::string fallback_reason;  // why kAuto did not get a GPU
};

/// Throws std::invalid_argument if kCuda is asked for and cannot be had.
OpenBackend open_backend(BackendChoice choice, int threads);

/// The run's back end, which its session opens once. Reports a fallback to `run.on_fallback`.
std::shared_ptr<kernels::Backend> backend_for(const RunOptions& run);

/// For work that always runs on the CPU. Asking for a GPU that is missing is still an error.
std::shared_ptr<kernels::Backend> cpu_backend_for(const RunOptions& run);

/// Who sums the samples: a back end, and any other ranks.
struct Workers {
  /// This back end alone, which the caller keeps alive.
  Workers(kernels::Backend& own) : backend(std::shared_ptr<void>(), &own) {}
  Workers(std::shared_ptr<kernels::Backend> own, Team* others)
      : backend(std::move(own)), team(others) {}

  std::shared_ptr<kernels::Backend> backend;
  Team* team = nullptr;
};

/// Quadrature takes this rank's CPU, and sampling the run's back end on every rank.
Workers workers_for(const EstimateOptions& estimate, const RunOptions& run);

}  // namespace warmstart
