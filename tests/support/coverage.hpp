// Counting how often an interval covers.
#pragma once

#include <cmath>
#include <cstdlib>

#include "host/models/families.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart::test {

/// `./dev coverage` sets this, for the tests that count over many seeds.
inline bool long_count() { return std::getenv("WARMSTART_LONG_COVERAGE") != nullptr; }

/// The seeds of a long count, and a tenth of them otherwise.
inline int seeds_of(int seeds) { return long_count() ? seeds : seeds / 10; }

inline std::vector<HessianResult> over_seeds(const Problem& problem, const EstimateOptions& options,
                                             int seeds) {
  std::vector<HessianResult> results(seeds);
  parallel_for(seeds, 2, [&](int seed) {
    EstimateOptions own = options;
    own.seed = seed;
    results[seed] = family_of(problem.model)
                        .hessian(*kernels::make_cpu_backend(1), problem, own, {.threads = 1});
  });
  return results;
}

/// A share of 93% falls this many standard errors short once in 700 counts.
inline double least_covered(int runs) { return 0.93 * runs - 3 * std::sqrt(0.93 * 0.07 * runs); }

/// For a count of many runs. A long count must reach 93% itself.
inline double least_of_many(int runs) { return long_count() ? 0.93 * runs : least_covered(runs); }

}  // namespace warmstart::test
