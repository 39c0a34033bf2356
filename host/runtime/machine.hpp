// What this machine offers: threads and memory.
#pragma once

#include <filesystem>
#include <string>

#include "kernels/blas.hpp"
#include "warmstart/version.hpp"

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

/// What `ulimit -v` leaves; infinite without a limit.
double free_address_space();

/// The bytes that this process may still take: the least of free memory, its control groups' limits
/// (containers, Slurm) and its address-space limit.
double available_memory();

/// Throws std::invalid_argument, which ends with `remedy`, if that is less than `bytes`.
void require_memory(double bytes, const std::string& remedy);

}  // namespace warmstart
