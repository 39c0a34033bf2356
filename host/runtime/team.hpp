// Work shared among ranks. Rank 0 runs the command and decides everything; the others answer its
// requests. So only rank 0 holds state, and a checkpoint suits any number of ranks.
#pragma once

#include <set>

#include <utility>
#include "host/runtime/ranks.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {

/// What a launcher's environment says, without starting MPI. The rank is 0 if there is no launcher.
long launched_rank();
bool launched_without_mpi();

class Team {
 public:
  /// Null unless a launcher started this process among others. Throws std::runtime_error if one did
  /// and the MPI module does not load.
  static std::unique_ptr<Team> join();

  explicit Team(std::unique_ptr<Ranks> ranks) : ranks_(std::move(ranks)), place_(ranks_->place()) {}

  [[nodiscard]] const Ranks::Place& place() const { return place_; }

  struct Answer {
    int from;
    Entries entries;
  };

  /// A rank takes one request at a time.
  void ask(int rank, const Entries& request);

  /// For large data that a rank keeps between requests. Notes that the rank gets `data`, and
  /// returns whether it held something else.
  bool must_send(int rank, const std::shared_ptr<const void>& data) {
    return std::exchange(held_[rank], data) != data;
  }

  /// Both throw Fatal if the rank failed. `waiting` is called again and again.
  std::optional<Answer> poll(int rank);
  Answer wait(int rank, const std::function<void()>& waiting);

  /// Drops the answers to requests of a job that was abandoned.
  void settle();

  /// Lets the other ranks go, or ends them all if some are still at work.
  void dismiss(int status);

  /// On the other ranks, until they are dismissed.
  void serve(const std::function<Entries(const Entries&)>& answer);

  [[nodiscard]] std::uint64_t bytes_exchanged() const { return bytes_; }

 private:
  std::unique_ptr<Ranks> ranks_;
  Ranks::Place place_;
  std::set<int> busy_;
  std::map<int, std::shared_ptr<const void>> held_;
  std::uint64_t bytes_ = 0;
};

}  // namespace warmstart
