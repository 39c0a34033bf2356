// The MPI module. MPI's own handler ends every rank if a call fails.
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "host/runtime/ranks.hpp"

namespace warmstart {
namespace {

/// A message is its length, then blocks whose sizes fit an int.
constexpr std::uint64_t kBlock = 1 << 30;
constexpr int kLengthTag = 1;
constexpr int kBlockTag = 2;

int ranks_sharing_cores(MPI_Comm node, int size) {
  cpu_set_t own;
  if (sched_getaffinity(0, sizeof(own), &own) != 0) std::memset(&own, 0xFF, sizeof(own));
  std::vector<cpu_set_t> all(size);
  MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, node);
  int sharing = 0;
  for (cpu_set_t& other : all) {
    CPU_AND(&other, &other, &own);
    sharing += CPU_COUNT(&other) > 0 ? 1 : 0;
  }
  return sharing;
}

class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place_.size);
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place_.local_rank);
    MPI_Comm_size(node, &place_.local_size);
    place_.sharing = ranks_sharing_cores(node, place_.local_size);
    MPI_Comm_free(&node);
  }

  ~MpiRanks() override { MPI_Finalize(); }
  MpiRanks(const MpiRanks&) = delete;
  MpiRanks& operator=(const MpiRanks&) = delete;

  [[nodiscard]] Place place() const override { return place_; }

  void send(int to, const std::string& bytes) override {
    const std::uint64_t length = bytes.size();
    MPI_Send(&length, 1, MPI_UINT64_T, to, kLengthTag, MPI_COMM_WORLD);
    for (std::uint64_t at = 0; at < length; at += kBlock) {
      MPI_Send(&bytes[at], static_cast<int>(std::min(kBlock, length - at)), MPI_BYTE, to, kBlockTag,
               MPI_COMM_WORLD);
    }
  }

  std::optional<Message> receive(int from) override {
    int arrived = 0;
    MPI_Status status;
    MPI_Iprobe(from == kAny ? MPI_ANY_SOURCE : from, kLengthTag, MPI_COMM_WORLD, &arrived, &status);
    if (arrived == 0) return std::nullopt;
    std::uint64_t length = 0;
    MPI_Recv(&length, 1, MPI_UINT64_T, status.MPI_SOURCE, kLengthTag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    Message message{status.MPI_SOURCE, std::string(length, '\0')};
    for (std::uint64_t at = 0; at < length; at += kBlock) {
      MPI_Recv(&message.bytes[at], static_cast<int>(std::min(kBlock, length - at)), MPI_BYTE,
               message.from, kBlockTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return message;
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  Place place_{};
};

}  // namespace
}  // namespace warmstart

extern "C" __attribute__((visibility("default"))) warmstart::Ranks* warmstart_ranks_2() {
  return new warmstart::MpiRanks();
}
