#include "host/estimate/shared_sums.hpp"

namespace warmstart {

void keep(Archive& archive, kernels::Range& range) { archive.in_order(range.first, range.count); }

void add_on_ranks(Integrand& integrand, std::span<const kernels::Range> ranges,
                  std::span<double> sums, const kernels::Progress& progress) {
  if (integrand.team() == nullptr) return integrand.add(ranges, sums, progress);
  Team& team = *integrand.team();
  team.settle();
  const std::size_t size = integrand.cost().sums;
  const auto ranks = static_cast<int>(std::min<std::size_t>(team.place().size, ranges.size()));
  const auto start = [&](int rank) { return (ranges.size() * rank + ranks - 1) / ranks; };
  for (int rank = 1; rank < ranks; ++rank) {
    std::vector share(ranges.data() + start(rank), ranges.data() + start(rank + 1));
    Entries request;
    Archive::into(request)("ranges", share);
    integrand.send(rank, request);
    team.ask(rank, request);
  }

  std::uint64_t done = 0;
  const auto report = [&] { progress(done * ranges.size() / start(1)); };
  std::vector<bool> answered(ranks);
  const auto take = [&](const Team::Answer& answer) {
    Vector part;
    Archive::from(answer.entries)("sums", part);
    Vector::Map(&sums[start(answer.from) * size], part.size()) += part;
    answered[answer.from] = true;
  };
  integrand.add(ranges.first(start(1)), sums.first(start(1) * size), [&](std::uint64_t samples) {
    done = samples;
    // Another rank's error must not wait for this one's share.
    if (const auto answer = team.poll(Ranks::kAny)) take(*answer);
    report();
  });
  for (int rank = 1; rank < ranks; ++rank) {
    if (!answered[rank]) take(team.wait(rank, report));
  }
}

Entries answer_sums(Integrand& integrand, const Entries& request) {
  std::vector<kernels::Range> ranges;
  Archive::from(request)("ranges", ranges);
  std::vector<double> sums(integrand.cost().sums * ranges.size());
  integrand.add(ranges, sums, {});
  Entries reply;
  Archive::into(reply)("sums", sums);
  return reply;
}

}  // namespace warmstart
