#include "host/cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>

namespace warmstart::cli {
namespace {

std::atomic<OnSignal> signal_action = OnSignal::kExit;
std::atomic<std::int64_t> first_signal = 0;  // in milliseconds

/// Whether this is a second Ctrl-C. `timeout`, a launcher and a scheduler may each pass on the
/// first.
bool insists(int signal) {
  const std::int64_t now = std::chrono::duration_cast<std::chrono::milliseconds>(
                               std::chrono::steady_clock::now().time_since_epoch())
                               .count();
  std::int64_t first = 0;
  return !first_signal.compare_exchange_strong(first, now) && signal == SIGINT && now - first > 500;
}

void on_signal(int signal) {
  const OnSignal action = signal_action;
  if (action == OnSignal::kIgnore) return;
  if (action == OnSignal::kCheckpoint && !insists(signal)) return;
  if (action == OnSignal::kLinger) {
    sleep(20);
  } else {
    constexpr std::string_view kMessage = "\ninterrupted\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
  _exit(kInterrupted);
}

}  // namespace

void handle_signals(OnSignal action) {
  signal_action = action;
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  // A reader of the log that goes away must not end a run that is to be saved.
  std::signal(SIGPIPE, action == OnSignal::kExit ? SIG_DFL : SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a write past a quota then fails with a message
}

bool interrupted() { return first_signal != 0; }

}  // namespace warmstart::cli
