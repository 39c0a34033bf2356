#include "host/cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "host/cli/commands.hpp"

namespace warmstart::cli {
namespace {

std::atomic<OnSignal> signal_action = OnSignal::kExit;
std::atomic<bool> signalled = false;

void on_signal(int signal) {
  const OnSignal action = signal_action;
  if (action == OnSignal::kIgnore) return;
  // A launcher and a scheduler may each send a SIGTERM.
  if (action == OnSignal::kCheckpoint && (!signalled.exchange(true) || signal == SIGTERM)) return;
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
  std::signal(SIGXFSZ, SIG_IGN);  // a write past a quota then fails with a message
}

bool interrupted() { return signalled; }

}  // namespace warmstart::cli
