#include "host/cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace warmstart::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

void note(const std::string& text) { std::fputs((text + "\n").c_str(), stderr); }

ProgressDisplay::ProgressDisplay(bool wanted) : terminal_(wanted && isatty(STDERR_FILENO) != 0) {
  if (terminal_) {
    std::fputs(latest_.c_str(), stderr);
  } else if (wanted) {
    logger_ = std::jthread([this](const std::stop_token& stop) { log(stop); });
  }
}

ProgressDisplay::~ProgressDisplay() {
  if (terminal_) std::fputs(kEraseLine, stderr);
}

void ProgressDisplay::update(const std::string& stage, double share) {
  const std::optional<std::string> text = line_.update(stage, share);
  if (!text) return;
  if (terminal_) std::fputs((kEraseLine + *text).c_str(), stderr);
  const std::scoped_lock lock(mutex_);
  latest_ = *text;
}

void ProgressDisplay::say(const std::string& text) { note((terminal_ ? kEraseLine : "") + text); }

void ProgressDisplay::log(const std::stop_token& stop) {
  std::condition_variable_any never;
  std::unique_lock lock(mutex_);
  for (std::int64_t spent = 0;;) {
    const std::int64_t pause = std::clamp<std::int64_t>(spent, 5, 600);
    never.wait_for(lock, stop, std::chrono::seconds(pause), [] { return false; });
    if (stop.stop_requested()) return;
    note(fmt::format("after {} s: {}", spent += pause, latest_));
  }
}

}  // namespace warmstart::cli
