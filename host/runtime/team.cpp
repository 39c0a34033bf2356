#include "host/runtime/team.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <thread>

#include "host/runtime/backends.hpp"

namespace warmstart {
namespace {

long variable(const char* name, long otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : otherwise;
}

bool wants_mpi() { return variable("WARMSTART_MPI", 1) != 0; }

/// Open MPI's variable, that of MPICH and Slurm's PMI-2, and Slurm's under PMIx.
bool launched_with_others() {
  const long under_pmix = variable("PMIX_RANK", -1) >= 0 ? variable("SLURM_STEP_NUM_TASKS", 2) : 1;
  return wants_mpi() && variable("OMPI_COMM_WORLD_SIZE", variable("PMI_SIZE", under_pmix)) > 1;
}

/// Sleeps for a tenth of the wait so far, so that an idle rank leaves its core to others.
void back_off(const Stopwatch& waited) {
  const double seconds = waited.seconds();
  if (seconds < 2e-4) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds / 10, 2e-3)));
}

}  // namespace

long launched_rank() {
  if (!launched_with_others()) return 0;
  return variable("OMPI_COMM_WORLD_RANK", variable("PMI_RANK", variable("PMIX_RANK", 0)));
}

bool launched_without_mpi() {
  return wants_mpi() && !launched_with_others() && variable("SLURM_STEP_NUM_TASKS", 1) > 1;
}

std::unique_ptr<Team> Team::join() {
  if (!launched_with_others()) return nullptr;
  // Open MPI's plug-ins look its symbols up in the global scope.
  void* handle = dlopen(module_path("libwarmstart-mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  const auto entry =
      reinterpret_cast<RanksEntry>(handle != nullptr ? dlsym(handle, kRanksEntry) : nullptr);
  if (entry == nullptr) {
    throw std::runtime_error(
        fmt::format("started as one of several ranks, but the MPI module does not load ({}); build "
                    "where MPI is installed, or set WARMSTART_MPI=0 for independent copies",
                    dlerror()));
  }
  auto team = std::make_unique<Team>(std::unique_ptr<Ranks>(entry()));
  set_local_rank(team->place().local_rank);
  if (team->place().size > 1) return team;
  throw std::runtime_error(
      "the launcher started several ranks and MPI sees one; launch with the MPI that warmstart was "
      "built with");
}

void Team::ask(int rank, const Entries& request) {
  const std::string bytes = pack(request);
  bytes_ += bytes.size();
  busy_.insert(rank);
  ranks_->send(rank, bytes);
}

std::optional<Team::Answer> Team::poll(int rank) {
  const std::optional<Ranks::Message> message = ranks_->receive(rank);
  if (!message) return std::nullopt;
  bytes_ += message->bytes.size();
  busy_.erase(message->from);
  Answer answer{message->from, unpack(message->bytes).value()};
  if (answer.entries.contains("failed"))
    throw Fatal(fmt::format("rank {}: {}", answer.from, answer.entries["failed"]));
  return answer;
}

Team::Answer Team::wait(int rank, const std::function<void()>& waiting) {
  for (const Stopwatch waited;; back_off(waited)) {
    if (std::optional<Answer> answer = poll(rank)) return std::move(*answer);
    if (waiting) waiting();
  }
}

void Team::settle() {
  while (!busy_.empty()) wait(Ranks::kAny, {});
}

void Team::dismiss(int status) {
  if (!busy_.empty()) ranks_->abort(status);
  for (int rank = 1; rank < place_.size; ++rank) ranks_->send(rank, "");
}

void Team::serve(const std::function<Entries(const Entries&)>& answer) {
  for (Entries request; !(request = wait(0, {}).entries).empty();) {
    Entries reply;
    try {
      reply = answer(request);
    } catch (const std::exception& error) {
      reply["failed"] = error.what();
    }
    ranks_->send(0, pack(reply));
  }
}

}  // namespace warmstart
