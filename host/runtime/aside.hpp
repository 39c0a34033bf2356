// Work that cannot be interrupted, such as a large eigenproblem, on a thread that can be left.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>

namespace warmstart {

/// Runs `work` on another thread, and calls report(0) on this one ten times a second. If `report`
/// throws, the work is abandoned, and ends at its next task of parallel_for(). So `work` must own
/// everything that it touches. The process waits for abandoned work when it exits.
void run_aside(std::function<void()> work, const std::function<void(double)>& report);

/// The same for work that returns a value.
template <class Work>
auto compute_aside(Work work, const std::function<void(double)>& report) {
  const auto value = std::make_shared<decltype(work())>();
  run_aside([value, own = std::move(work)]() mutable { *value = own(); }, report);
  return std::move(*value);
}

/// Tells whether this thread's work has been abandoned.
std::stop_token abandonment();

}  // namespace warmstart
