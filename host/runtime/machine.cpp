#include "host/runtime/machine.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <stdexcept>

#include <functional>
#include "host/bad_input.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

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

using Limit = std::function<double(const fs::path& group, bool unified)>;

/// The lowest limit on this process's control group and its ancestors, in version 1 or 2.
double control_group_limit(const std::string& controller, const Limit& limit_of) {
  double limit = kUnlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    std::string controllers = line.substr(0, line.rfind(':') + 1);
    std::ranges::replace(controllers, ',', ':');
    if (!unified && controllers.find(":" + controller + ":") == std::string::npos) continue;
    const fs::path root = fs::path("/sys/fs/cgroup") / (unified ? "" : controller);
    fs::path group = fs::path(line.substr(line.rfind(':') + 1)).relative_path();
    for (;; group = group.parent_path()) {
      limit = std::min(limit, limit_of(root / group, unified));
      if (group.empty()) break;
    }
  }
  return limit;
}

double memory_limit(const fs::path& group, bool unified) {
  return read_number(group / (unified ? "memory.max" : "memory.limit_in_bytes"), "", kUnlimited);
}

double own_bytes(const char* label) { return 1024 * read_number("/proc/self/status", label, 0); }

int memory_sharers = 1;

}  // namespace

const char* version() { return WARMSTART_VERSION; }

int resolve_threads(int requested) {
  if (requested < 0 || requested > kMostThreads) {
    throw std::invalid_argument(fmt::format(
        "threads = {} is out of range; give 1 to {}, or 0 for all cores", requested, kMostThreads));
  }
  if (requested > 0) return requested;
  // A container's quota leaves every core of the host in sight, and threads would spin on them all.
  static const double quota = std::getenv("OMP_NUM_THREADS") != nullptr
                                  ? kUnlimited
                                  : control_group_limit("cpu", cpu_quota);
  return static_cast<int>(
      std::min<double>(std::min(kernels::default_threads(), kMostThreads), std::ceil(quota)));
}

double cpu_quota(const fs::path& group, bool unified) {
  double time = 0;
  double period = 0;
  if (unified) {
    std::ifstream(group / "cpu.max") >> time >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : kUnlimited;
}

/// OpenBLAS asks for a buffer of up to 128 MB for each thread that calls it, and goes on asking for
/// ever if it is refused. The buffers stay, so the room is measured once.
int threads_within_address_space(int requested) {
  static const double room = std::floor(free_address_space() / 140e6);
  if (room < 1) {
    throw bad_input(
        "the limit on address space (ulimit -v) leaves no room for BLAS, which needs 140 MB more; "
        "raise it");
  }
  return static_cast<int>(std::min<double>(resolve_threads(requested), room));
}

void share_memory_among(int ranks) { memory_sharers = ranks; }

double free_address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  return static_cast<double>(limit.rlim_cur) - own_bytes("VmSize:");
}

double available_memory() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const double bytes = std::min(
      {1024 * read_number("/proc/meminfo", "MemAvailable:", physical / 1024),
       control_group_limit("memory", memory_limit) - own_bytes("VmRSS:"), free_address_space()});
  return std::max(bytes, 0.0);
}

void require_memory(double bytes, const std::string& remedy) {
  // Asking the system takes longer than the smallest jobs do.
  if (bytes < 1e7) return;
  if (const double available = available_memory() / memory_sharers; bytes > available) {
    throw bad_input("this job needs at least {:.3g} GB of memory and {:.3g} GB is available; {}",
                    bytes / 1e9, available / 1e9, remedy);
  }
}

}  // namespace warmstart
