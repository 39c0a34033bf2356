#include "host/run/progress.hpp"

#include <fmt/format.h>

#include <cmath>

namespace warmstart {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 6000) return fmt::format("{:.0f} min", seconds / 60);
  if (seconds < 2 * 86400) return fmt::format("{:.1f} h", seconds / 3600);
  if (seconds < 1000 * 86400) return fmt::format("{:.0f} days", seconds / 86400);
  return fmt::format("{:.2g} years", seconds / (365 * 86400));
}

}  // namespace

std::optional<std::string> ProgressLine::update(const std::string& stage, double share) {
  const Clock::time_point now = Clock::now();
  if (const std::string name = stage.substr(0, stage.find(':')); name != stage_ || share < share_) {
    stage_ = name;
    started_ = now;
    first_share_ = share;
  } else if (now - drawn_ < std::chrono::milliseconds(100)) {
    return std::nullopt;
  }
  drawn_ = now;
  share_ = share;

  std::string line = stage + " ...";
  if (share > first_share_ && now > started_) {
    constexpr int kWidth = 24;
    const double spent = std::chrono::duration<double>(now - started_).count();
    line = fmt::format("{} [{:<{}}] {:3.0f}%, {} left", stage,
                       std::string(static_cast<std::size_t>(share * kWidth), '#'), kWidth,
                       100 * share, duration_text(spent * (1 - share) / (share - first_share_)));
  }
  return line;
}

}  // namespace warmstart
