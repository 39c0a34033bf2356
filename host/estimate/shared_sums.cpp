#include "host/estimate/shared_sums.hpp"

#include "host/estimate/batches.hpp"

namespace warmstart {

void keep(Archive& archive, kernels::Range& range) {
  archive("first", range.first);
  archive("count", range.count);
}

void keep(Archive& archive, kernels::Mixture& mixture) {
  archive("means", mixture.means);
  archive("weights", mixture.weights);
}

void keep(Archive& archive, kernels::Centres& centres) {
  archive("values", centres.values);
  archive("weights", centres.weights);
}

/// Without the centres.
void keep(Archive& archive, kernels::Job& job) {
  kernels::Shape& shape = job.shape;
  archive("dim", shape.dim);
  archive("latent", shape.latent);
  archive("modes", shape.modes);
  archive("teacher_modes", shape.teacher_modes);
  archive("points", shape.points);
  archive("free_means", shape.free_means);
  archive("hessian", shape.hessian);
  archive("tangent", shape.tangent);
  archive("double", job.double_precision);
  archive("basis", job.basis);
  archive("data_basis", job.data_basis);
  archive("model", job.model);
  archive("teacher", job.teacher);
  archive("direction", job.direction);
  archive("finite", job.finite);
  archive("subspace_law", job.subspace_law);
  archive("drop_residual", job.drop_residual);
  archive("t_low", job.t_low);
  archive("t_high", job.t_high);
  archive("seed", job.seed);
  archive("draws", job.draws);
  bool sobol = !job.sobol.empty();
  archive("sobol", sobol);
  archive("sobol_shift", job.sobol_shift);
  if (archive.reading()) choose_samples(job, sobol ? Sampler::kSobol : Sampler::kPhilox, job.seed);
}

namespace {

class SharedBackend final : public kernels::Backend {
 public:
  SharedBackend(std::shared_ptr<kernels::Backend> own, Team& team)
      : own_(std::move(own)), team_(team), sent_(team.place().size) {}

  [[nodiscard]] std::string name() const override { return own_->name(); }
  [[nodiscard]] std::string device() const override { return own_->device(); }

  [[nodiscard]] kernels::Pace pace() const override {
    kernels::Pace pace = own_->pace();
    pace.ranks = team_.place().size;
    return pace;
  }

  [[nodiscard]] double host_bytes(const kernels::Shape& shape,
                                  bool double_precision) const override {
    return own_->host_bytes(shape, double_precision) +
           8.0 * team_.place().size * static_cast<double>(kernels::SumLayout(shape).size);
  }

  void add_samples(const kernels::Job& job, std::span<const kernels::Range> ranges,
                   std::span<double> sums, const kernels::Progress& progress) override {
    team_.settle();
    const std::size_t size = kernels::SumLayout(job.shape).size;
    const auto ranks = static_cast<int>(std::min<std::size_t>(team_.place().size, ranges.size()));
    const auto start = [&](int rank) { return (ranges.size() * rank + ranks - 1) / ranks; };
    for (int rank = 1; rank < ranks; ++rank)
      ask(rank, job, ranges.subspan(start(rank), start(rank + 1) - start(rank)));

    std::uint64_t done = 0;
    const auto report = [&] {
      if (progress) progress(done * ranges.size() / start(1));
    };
    std::vector<bool> answered(ranks);
    const auto take = [&](const Team::Answer& answer) {
      Vector part;
      Archive::from(answer.entries)("sums", part);
      Vector::Map(&sums[start(answer.from) * size], part.size()) += part;
      answered[answer.from] = true;
    };
    own_->add_samples(job, ranges.first(start(1)), sums.first(start(1) * size),
                      [&](std::uint64_t samples) {
                        done = samples;
                        // Another rank's error must not wait for this one's share.
                        if (const auto answer = team_.poll(Ranks::kAny)) take(*answer);
                        report();
                      });
    for (int rank = 1; rank < ranks; ++rank) {
      if (!answered[rank]) take(team_.wait(rank, report));
    }
  }

  std::unique_ptr<kernels::ReluNetwork> open_relu(const kernels::ReluJob& job) override {
    return own_->open_relu(job);
  }

 private:
  void ask(int rank, kernels::Job job, std::span<const kernels::Range> share) {
    Entries request{{"backend", name()}};
    Archive archive = Archive::into(request);
    std::vector ranges(share.begin(), share.end());
    std::optional<kernels::Centres> centres;
    if (std::exchange(sent_[rank], job.centres) != job.centres) centres = *job.centres;
    archive("job", job);
    archive("ranges", ranges);
    archive("centres", centres);
    team_.ask(rank, request);
  }

  std::shared_ptr<kernels::Backend> own_;
  Team& team_;
  std::vector<std::shared_ptr<const kernels::Centres>> sent_;
};

}  // namespace

std::shared_ptr<kernels::Backend> share_backend(std::shared_ptr<kernels::Backend> own, Team& team) {
  return std::make_shared<SharedBackend>(std::move(own), team);
}

Entries SumsServer::answer(kernels::Backend& backend, const Entries& request) {
  Archive archive = Archive::from(request);
  std::vector<kernels::Range> ranges;
  std::optional<kernels::Centres> centres;
  archive("job", job_);
  archive("ranges", ranges);
  archive("centres", centres);
  if (centres) job_.centres = std::make_shared<kernels::Centres>(std::move(*centres));
  std::vector<double> sums(kernels::SumLayout(job_.shape).size * ranges.size());
  backend.add_samples(job_, ranges, sums, {});
  Entries reply;
  Archive::into(reply)("sums", sums);
  return reply;
}

}  // namespace warmstart
