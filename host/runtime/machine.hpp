// What this machine offers: back ends, threads and memory.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "kernels/backend.hpp"
#include "warmstart/hessian.hpp"

namespace warmstart {

inline constexpr int kMostThreads = 1024;

/// For 0, OpenMP's default, within any quota of processor time. Throws std::invalid_argument for a
/// count out of range.
int resolve_threads(int requested);

/// The cores' worth of time that a control group's folder allows, in version 2 if `unified`.
double cpu_quota(const std::filesystem::path& group, bool unified);

/// As resolve_threads(), but no more than `ulimit -v` has room for. Throws std::invalid_argument if
/// that is none.
int threads_within_address_space(int requested);

/// From now on require_memory() allows a job this share of the memory, since the node's other ranks
/// run jobs like it.
void share_memory_among(int ranks);

/// Where a module of this build lies: beside the program, or in its installation's library folder.
std::filesystem::path module_path(const std::string& name);

/// Decides which of a node's GPUs this process takes.
void set_local_rank(int rank);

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

/// The back end that a run asks for. Reports a fallback to `run.on_fallback`.
std::shared_ptr<kernels::Backend> backend_for(const EstimateOptions& estimate,
                                              const RunOptions& run);

/// What `ulimit -v` leaves; infinite without a limit.
double free_address_space();

/// The bytes that this process may still take: the least of free memory, its control groups' limits
/// (containers, Slurm) and its address-space limit.
double available_memory();

/// Throws std::invalid_argument, which ends with `remedy`, if that is less than `bytes`.
void require_memory(double bytes, const std::string& remedy);

}  // namespace warmstart
