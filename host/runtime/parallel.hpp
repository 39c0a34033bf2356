// Independent tasks on OpenMP threads.
#pragma once

#include <algorithm>
#include <exception>
#include <stdexcept>
#include <vector>

#include "host/runtime/aside.hpp"

namespace warmstart {

/// Runs task(0), ..., task(count - 1), and rethrows the first task's exception if any threw.
template <class Task>
void parallel_for(int count, int threads, const Task& task) {
  std::vector<std::exception_ptr> errors(count);
  const std::stop_token abandoned = abandonment();
#pragma omp parallel for schedule(dynamic) num_threads(std::max(1, std::min(threads, count)))
  for (int i = 0; i < count; ++i) {
    try {
      if (abandoned.stop_requested()) throw std::runtime_error("abandoned");
      task(i);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// The same in rounds. After each, the caller's thread reports the share done.
template <class Report, class Task>
void parallel_in_rounds(int count, int threads, const Report& report, const Task& task) {
  const int round = std::max(1, count / (32 * threads)) * threads;
  for (int first = 0; first < count; first += round) {
    const int last = std::min(count, first + round);
    parallel_for(last - first, threads, [&](int i) { task(first + i); });
    report(static_cast<double>(last) / count);
  }
}

}  // namespace warmstart
