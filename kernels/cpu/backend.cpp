// The CPU back end: cuts ranges into parts of a fixed size, sums them on OpenMP threads, and adds
// the parts in order, so that the bits do not depend on the number of threads.
#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>
#include <omp.h>

#include <algorithm>
#include <fstream>
#include <new>
#include <optional>
#include <stdexcept>
#include <type_traits>

#include "kernels/backend.hpp"
#include "kernels/blas.hpp"
#include "kernels/cpu/chunk.hpp"
#include "kernels/cpu/tiles.hpp"
#include "kernels/math/tables.hpp"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace warmstart::kernels::cpu {
namespace {

/// Treats subnormal numbers as zero on this thread. Posterior weights reach them all the time, and
/// many x86 processors take a hundred cycles for each.
class FlushSubnormals {
#if defined(__SSE2__)
 public:
  FlushSubnormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040U); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned saved_;
#endif
};

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

/// The window on the left factors fits the L2 cache. At large D it takes 2D rows instead,
/// because each window packs the right factors again.
Plan plan_for(const Shape& shape) { return {shape, std::max(256, 2 * shape.dim)}; }

template <class T>
std::size_t scratch_values(const Plan& plan) {
  return std::size_t{kRowStride<T>} * plan.rows.size + kProductValues;
}

/// About a millisecond of work, and enough chunks to hide the cost of adding the part's sums.
template <class T>
std::uint64_t part_samples(const Shape& shape) {
  const double chunks = std::clamp(0x1p25 / (work_per_sample(shape) * kChunk<T>), 8.0, 256.0);
  return static_cast<std::uint64_t>(chunks) * kChunk<T>;
}

struct Part {
  Range range;
  double* destination;
};

/// One thread's memory. It only grows, so that a series of jobs allocates once.
template <class T>
class Workspace {
 public:
  void reserve(const Plan& plan) {
    grow(scratch, scratch_size_, scratch_values<T>(plan));
    grow(sums, sums_size_, SumLayout(plan.shape).size);
  }

  hwy::AlignedFreeUniquePtr<T[]> scratch;
  hwy::AlignedFreeUniquePtr<double[]> sums;

 private:
  template <class U>
  static void grow(hwy::AlignedFreeUniquePtr<U[]>& memory, std::size_t& size, std::size_t wanted) {
    if (wanted <= size) return;
    memory.reset();
    size = 0;
    memory = hwy::AllocateAligned<U>(wanted);
    if (!memory) throw std::bad_alloc();
    size = wanted;
  }

  std::size_t scratch_size_ = 0;
  std::size_t sums_size_ = 0;
};

/// What the back end keeps between jobs of one precision.
template <class T>
struct Kept {
  PackedCentres<T> centres;
  std::vector<Workspace<T>> workspaces;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, InstructionSet set) : threads_(threads), set_(std::move(set)) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }

  [[nodiscard]] std::string device() const override { return processor_name() + ", " + set_.name; }

  [[nodiscard]] Pace pace() const override { return {0x1p31, 0x1p15, threads_}; }

  [[nodiscard]] double host_bytes(const Shape& shape, bool /*double_precision*/) const override {
    const std::size_t values = scratch_values<double>(plan_for(shape)) + SumLayout(shape).size;
    return 8.0 * static_cast<double>(values) * threads_for(shape);
  }

  void add_samples(const Job& job, std::span<const Range> ranges, std::span<double> sums,
                   const Progress& progress) override {
    std::optional<SerialBlas> serial;
    if (job.shape.family == Family::kFeatures) serial.emplace();
    if (job.double_precision) {
      single_ = {};
      add(job, ranges, sums, progress, wide_, set_.add_double);
    } else {
      wide_ = {};
      add(job, ranges, sums, progress, single_, set_.add_float);
    }
  }

  std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job) override {
    return cpu::open_relu(job, threads_, tile_kernels(set_.target));
  }

 private:
  /// Each thread has its own sums. Those of wide features get about 1 GB in all.
  [[nodiscard]] int threads_for(const Shape& shape) const {
    if (shape.family != Family::kFeatures) return threads_;
    const std::int64_t fitting = std::max<std::int64_t>((1 << 27) / SumLayout(shape).size, 2);
    return static_cast<int>(std::min<std::int64_t>(fitting, threads_));
  }

  template <class T>
  void add(const Job& job, std::span<const Range> ranges, std::span<double> sums,
           const Progress& progress, Kept<T>& kept, void (*add_chunk)(const Chunk<T>&)) const {
    const Plan plan = plan_for(job.shape);
    const Tables<T> tables(job, plan);
    PackedCentres<T>& centres = kept.centres;
    centres.update(job);
    const Context<T> context{
        plan,
        tables.settings(centres.table(centres.values.data(), centres.thresholds.data()),
                        tables.draws.data(), tables.lookups.data(), tables.thresholds.data(),
                        job.sobol.empty() ? nullptr : job.sobol.data()),
        tables.constants.data()};
    const std::uint64_t step = part_samples<T>(job.shape);

    // Parts run in waves, which bound their list and let this thread report between them.
    const int threads = threads_for(job.shape);
    kept.workspaces.resize(threads_);
    std::vector<Part> wave;
    std::uint64_t done = 0;
    const auto run_wave = [&] {
      const auto workspaces =
          std::span(kept.workspaces).first(std::min<std::size_t>(threads, wave.size()));
      for (Workspace<T>& workspace : workspaces) workspace.reserve(plan);
      add_parts(context, wave, workspaces, add_chunk);
      for (const Part& part : wave) done += part.range.count;
      wave.clear();
      if (progress) progress(done);
    };
    const double wave_work = 0x1p31 / (work_per_sample(job.shape) * static_cast<double>(step));
    const std::size_t wave_size = threads * static_cast<std::size_t>(std::max(2.0, wave_work));
    for (std::size_t b = 0; b < ranges.size(); ++b) {
      for (std::uint64_t start = 0; start < ranges[b].count; start += step) {
        wave.push_back({{ranges[b].first + start, std::min(step, ranges[b].count - start)},
                        sums.data() + b * SumLayout(job.shape).size});
        if (wave.size() == wave_size) run_wave();
      }
    }
    if (!wave.empty()) run_wave();
  }

  template <class T>
  static void add_parts(const Context<T>& context, const std::vector<Part>& parts,
                        std::span<Workspace<T>> workspaces, void (*add_chunk)(const Chunk<T>&)) {
    const std::int64_t size = SumLayout(context.plan.shape).size;
#pragma omp parallel for ordered schedule(dynamic) num_threads(workspaces.size())
    for (const Part& part : parts) {
      [[maybe_unused]] const FlushSubnormals flush;
      Workspace<T>& own = workspaces[omp_get_thread_num()];
      std::fill_n(own.sums.get(), size, 0.0);
      for (std::uint64_t start = 0; start < part.range.count; start += kChunk<T>) {
        const auto count = std::min<std::uint64_t>(kChunk<T>, part.range.count - start);
        add_chunk({&context, own.scratch.get(), own.sums.get(), part.range.first + start,
                   static_cast<int>(count)});
      }
#pragma omp ordered
      for (std::int64_t i = 0; i < size; ++i) part.destination[i] += own.sums[i];
    }
  }

  int threads_;
  InstructionSet set_;
  Kept<float> single_;
  Kept<double> wide_;
};

std::vector<InstructionSet> usable_sets() {
  if ((hwy::SupportedTargets() & kCompiledTargets) != 0) return instruction_sets();
  throw std::runtime_error(
      "this program was built for another processor alone; build it again with ./dev build, or "
      "without WARMSTART_NATIVE");
}

}  // namespace
}  // namespace warmstart::kernels::cpu

namespace warmstart::kernels {

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::usable_sets()) names.push_back(set.name);
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(int threads, const std::string& instruction_set) {
  for (const cpu::InstructionSet& set : cpu::usable_sets()) {
    if (instruction_set.empty() || set.name == instruction_set) {
      return std::make_unique<cpu::CpuBackend>(threads, set);
    }
  }
  throw std::invalid_argument("this processor or build lacks the instruction set " +
                              instruction_set);
}

}  // namespace warmstart::kernels
