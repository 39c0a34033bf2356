// A progress bar with the time left, as a line of text.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace warmstart {

class ProgressLine {
 public:
  /// The new line, when one is due: at each new stage, and else ten times a second. What
  /// follows a colon in `stage` is a detail, and the forecast runs on when it changes.
  std::optional<std::string> update(const std::string& stage, double share);

 private:
  using Clock = std::chrono::steady_clock;

  std::string stage_;
  double share_ = 0;
  double first_share_ = 0;  // at started_; a resumed stage starts above 0
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace warmstart
