// A progress bar on standard error.
#pragma once

#include <chrono>
#include <string>

namespace warmstart::cli {

class ProgressBar {
 public:
  /// Draws nothing unless `wanted` and standard error is a terminal.
  explicit ProgressBar(bool wanted);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(const std::string& stage, double share);

 private:
  using Clock = std::chrono::steady_clock;

  bool enabled_;
  std::string stage_;
  double share_ = 0;
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace warmstart::cli
