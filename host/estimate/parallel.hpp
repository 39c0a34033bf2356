// Independent tasks on OpenMP threads.
#pragma once

#include <algorithm>
#include <exception>
#include <vector>

namespace warmstart {

/// Runs task(0), ..., task(count - 1), and rethrows the first task's exception if any threw.
template <class Task>
void parallel_for(int count, int threads, const Task& task) {
  std::vector<std::exception_ptr> errors(count);
#pragma omp parallel for schedule(dynamic) num_threads(std::max(1, std::min(threads, count)))
  for (int i = 0; i < count; ++i) {
    try {
      task(i);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace warmstart
