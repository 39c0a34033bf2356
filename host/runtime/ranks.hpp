// The seam to MPI, which is a module loaded at run time so that a plain run pays nothing for it.
#pragma once

#include <optional>
#include <string>

namespace warmstart {

class Ranks {
 public:
  static constexpr int kAny = -1;

  struct Place {
    int rank, size;
    int local_rank, local_size;  // on this node
    int sharing;                 // the ranks that may run on some core of this one, itself included
  };

  struct Message {
    int from;
    std::string bytes;
  };

  /// Waits for every rank.
  virtual ~Ranks() = default;

  [[nodiscard]] virtual Place place() const = 0;
  virtual void send(int to, const std::string& bytes) = 0;

  /// Does not wait for a message to begin.
  virtual std::optional<Message> receive(int from) = 0;

  /// Ends every rank.
  virtual void abort(int status) = 0;
};

using RanksEntry = Ranks* (*)();
inline constexpr const char* kRanksEntry = "warmstart_ranks_2";

}  // namespace warmstart
