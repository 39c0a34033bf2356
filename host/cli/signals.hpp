// What SIGINT and SIGTERM do.
#pragma once

#include "host/runtime/session.hpp"

namespace warmstart::cli {

inline constexpr int kInterrupted = 130;  // the exit status

enum class OnSignal {
  kExit,
  kCheckpoint,  // sets interrupted(); a second Ctrl-C exits
  kLinger,      // gives rank 0 the time to write its checkpoint, and then exits
  kIgnore,      // while a finished run is saved
};

void handle_signals(OnSignal action);
bool interrupted();

class Interrupted : public Fatal {
  using Fatal::Fatal;
};

}  // namespace warmstart::cli
