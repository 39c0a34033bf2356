// What the jobs of one command share: a back end, other ranks, and the state to checkpoint.
#pragma once

#include <memory>
#include <stdexcept>

#include "host/runtime/archive.hpp"
#include "kernels/backend.hpp"
#include "warmstart/estimate.hpp"

namespace warmstart {

class Team;

/// Ends the whole command. A sweep records any other error as one point's, and goes on.
class Fatal : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The loops that are running, outermost first. Every call of RunOptions::progress is a moment at
/// which a snapshot may be taken, so a loop's state must be whole whenever it reports.
class Checkpoints {
 public:
  [[nodiscard]] Entries snapshot() const;
  /// Every later snapshot is that of this moment.
  void freeze() { frozen_ = snapshot(); }
  [[nodiscard]] bool frozen() const { return frozen_.has_value(); }

  /// Without entries, the loops that have not started again begin anew.
  void restore(Entries entries) { saved_ = std::move(entries); }

 private:
  friend class Resumable;
  std::vector<std::pair<std::string, std::function<void(Archive&)>>> live_;
  Entries saved_;  // of loops that have not started again yet
  std::optional<Entries> frozen_;
};

struct Session {
  std::shared_ptr<kernels::Backend> backend;  // opened by the first job
  Team* team = nullptr;
  Checkpoints* checkpoints = nullptr;
};

/// Puts a loop's state into checkpoints while it lives, and first restores it from one. An outer
/// loop skips what it had finished, so the next loop to start inside it is the one that was saved.
class Resumable {
 public:
  Resumable(Checkpoints* checkpoints, const std::string& name, std::function<void(Archive&)> keep);
  ~Resumable();
  Resumable(const Resumable&) = delete;
  Resumable& operator=(const Resumable&) = delete;

 private:
  Checkpoints* checkpoints_;
};

inline Checkpoints* checkpoints_of(const RunOptions& run) {
  return run.session != nullptr ? run.session->checkpoints : nullptr;
}

/// Reports the share done of one stage, if the run has a callback. It refers to `run`.
inline std::function<void(double)> stage_of(const RunOptions& run, std::string name) {
  return [&run, name = std::move(name)](double share) {
    if (run.progress) run.progress(name, share);
  };
}

/// Seconds of work, which go on from where a checkpoint left them.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const;
  void keep(Archive& archive);

 private:
  static double now();
  double start_ = now();
};

}  // namespace warmstart
