#include "tests/support/backends.hpp"

#include <cstdlib>

#include "host/models/families.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "tests/support/scratch.hpp"

namespace warmstart::test {
namespace {

std::vector<std::string> instruction_sets_and(const std::vector<std::string>& others) {
  std::vector<std::string> names = kernels::cpu_instruction_sets();
  names.insert(names.end(), others.begin(), others.end());
  return names;
}

std::string parameter_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace

std::filesystem::path emulator_module() { return built_file("libwarmstart-emulator.so"); }

void EveryDevice::SetUp() {
  if (GetParam() == "cuda") {
    try {
      backend_ = open_cuda_backend();
    } catch (const std::runtime_error& error) {
      ASSERT_EQ(std::getenv("WARMSTART_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  } else if (GetParam() == "emulated") {
    if (!std::filesystem::exists(emulator_module()))
      GTEST_SKIP() << "the emulator needs the CUDA Toolkit's headers";
    backend_ = load_cuda_module(emulator_module());
  } else {
    backend_ = kernels::make_cpu_backend(2, GetParam());
  }
}

HessianResult EveryDevice::estimate(const Problem& problem, std::uint64_t samples,
                                    Precision precision, Method method, std::uint64_t seed) {
  return family_of(problem.model)
      .hessian(*backend_, problem,
               plain({.method = method,
                      .precision = precision,
                      .samples = samples,
                      .seed = seed,
                      .closed_form = false}),
               {});
}

HessianResult on_cpu(const Problem& problem, const EstimateOptions& options) {
  return hessian(problem, options, {.backend = BackendChoice::kCpu, .threads = 2});
}

HessianResult exact(const Problem& problem) { return on_cpu(problem, {.method = Method::kExact}); }

INSTANTIATE_TEST_SUITE_P(On, Emulator, testing::Values("emulated"), parameter_name);
INSTANTIATE_TEST_SUITE_P(On, EveryDevice, testing::ValuesIn(instruction_sets_and({"cuda"})),
                         parameter_name);
INSTANTIATE_TEST_SUITE_P(On, EveryBackend,
                         testing::ValuesIn(instruction_sets_and({"cuda", "emulated"})),
                         parameter_name);
INSTANTIATE_TEST_SUITE_P(On, BestDevice,
                         testing::Values(kernels::cpu_instruction_sets().front(), "cuda"),
                         parameter_name);
INSTANTIATE_TEST_SUITE_P(On, BestBackend,
                         testing::Values(kernels::cpu_instruction_sets().front(), "cuda",
                                         "emulated"),
                         parameter_name);

}  // namespace warmstart::test
