// Progress and notes on standard error.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "host/run/progress.hpp"

namespace warmstart::cli {

/// A line on standard error. A run goes on if that cannot be written.
void note(const std::string& text);

/// On a terminal, a bar. In a log, a line after five seconds and then ever more rarely, up to one
/// in ten minutes. A thread of its own writes those, so a stage that reports nothing is not silent.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool wanted);
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void update(const std::string& stage, double share);

  /// A line that stays.
  void say(const std::string& text);

 private:
  void log(const std::stop_token& stop);

  bool terminal_;
  ProgressLine line_;
  std::mutex mutex_;
  std::string latest_ = "preparing ...";
  std::jthread logger_;
};

}  // namespace warmstart::cli
