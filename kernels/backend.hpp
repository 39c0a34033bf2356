// The seam between host code and the back ends: plain structs and spans in, sums out.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>
#include "kernels/range.hpp"

namespace warmstart::kernels {

struct Shape;  // mixture.hpp
struct Job;
struct ReluJob;  // relu.hpp
class ReluNetwork;

class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu" or "cuda".
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string device() const = 0;
  [[nodiscard]] virtual Pace pace() const = 0;

  /// Host memory that add_samples() takes. Throws std::invalid_argument if the device's own memory
  /// is too small.
  [[nodiscard]] virtual double host_bytes(const Shape& shape, bool double_precision) const = 0;

  /// Adds the moments of ranges[b] to the b-th block of SumLayout::size values in `sums`.
  /// The bits depend on the job, the range and the kind of device alone.
  virtual void add_samples(const Job& job, std::span<const Range> ranges, std::span<double> sums,
                           const Progress& progress) = 0;

  /// Copies what it needs of the job. Throws std::invalid_argument if the device's own memory is
  /// too small.
  virtual std::unique_ptr<ReluNetwork> open_relu(const ReluJob& job) = 0;
};

/// What the CUDA module exports under kModuleEntry. It throws std::runtime_error without a usable
/// device. Raise the suffix with any change to this file or the structs that it names, so that a
/// stale module is refused.
using ModuleEntry = Backend* (*)(int local_rank);  // takes that device, modulo their number
inline constexpr const char* kModuleEntry = "warmstart_cuda_backend_12";

/// The instruction sets that this build and this processor share, best first.
std::vector<std::string> cpu_instruction_sets();

/// An empty `instruction_set` picks the best.
std::unique_ptr<Backend> make_cpu_backend(int threads, const std::string& instruction_set = "");

}  // namespace warmstart::kernels
