// A caller's function that sees every step of training.
#pragma once

#include "host/config/json.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

struct Watcher {
  /// kAbandon ends the whole command with what it has, and keeps a checkpoint from before that
  /// step.
  enum class Answer { kGoOn, kEndPhase, kAbandon };

  std::function<Answer(const Json& state, const Model& model, const Vector& center)> see;
  std::map<std::string, Json> settings = {};  // of the sweep's point under way
  bool abandoned = false;
};

}  // namespace warmstart
