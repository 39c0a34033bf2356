// Fixtures that run a test on each back end.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "host/estimate/options.hpp"
#include "host/models/mixture/hessian.hpp"

namespace warmstart::test {

/// Each instruction set at hand, and "cuda". Without a device that one is skipped, unless
/// WARMSTART_REQUIRE_GPU is set.
class EveryDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  kernels::Backend& backend() { return *backend_; }

  /// By the plain estimator, whose samples are the same on every back end.
  HessianResult estimate(const Problem& problem, std::uint64_t samples,
                         Precision precision = Precision::kAuto, Method method = Method::kAuto,
                         std::uint64_t seed = 1);

 private:
  std::unique_ptr<kernels::Backend> backend_;
};

/// The same, and "emulated": the CUDA source on the CPU, which is too slow for many samples.
class EveryBackend : public EveryDevice {};

/// For slow tests: the same two, with only the best of the instruction sets.
class BestDevice : public EveryDevice {};
class BestBackend : public EveryDevice {};

/// "emulated" alone.
class Emulator : public EveryDevice {};
std::filesystem::path emulator_module();

/// On the CPU's best instruction set.
HessianResult on_cpu(const Problem& problem, const EstimateOptions& options);
HessianResult exact(const Problem& problem);

}  // namespace warmstart::test
