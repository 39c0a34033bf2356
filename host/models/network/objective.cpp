#include "host/models/network/objective.hpp"

#include "host/estimate/batches.hpp"
#include "host/estimate/group_means.hpp"
#include "host/models/network/device_space.hpp"
#include "host/models/network/survey.hpp"

namespace warmstart {

/// Ctrl-C mostly arrives inside the user's loss. The work so far is then saved.
template <class Call>
std::invoke_result_t<Call> NetworkObjective::guarded(const Call& call) try {
  return call();
} catch (...) {
  if (checkpoints_ != nullptr) checkpoints_->freeze();
  throw;
}

Precision NetworkObjective::precision() const {
  // A product that jitters by more than this share has passed through float32 somewhere.
  constexpr double kFloat64Jitter = 1e-10;
  return network_->in_float64() && trial_.jitter.relative_product < kFloat64Jitter
             ? Precision::kDouble
             : Precision::kMixed;
}

/// Of data that cannot be shuffled, each of the 16 groups takes whole passes.
BatchRange NetworkObjective::batches_of(const Draws& draws) const {
  if (trial_.exact) return {draws.seed, 0, network_->whole()};
  if (!network_->in_order) return {draws.seed, draws.first, draws.count};
  const std::uint64_t round = kBatches * network_->epoch;
  return {draws.seed, draws.first * network_->epoch, (draws.count + round - 1) / round * round};
}

FirstOrder NetworkObjective::evaluate(const Vector& /*point*/, const Draws& draws) {
  look_ = draws;
  losses_.clear();
  // A later look of a stopping rule may have outgrown the data.
  if (!trial_.exact && draws.first > 0 && network_->epoch > 0 && draws.count >= network_->epoch &&
      !std::exchange(tried_whole_, true)) {
    trial_.exact = guarded([&] {
      const DeviceVector v = network_->random_vector(draws.seed, 0);
      const BatchRange pass{draws.seed, 0, network_->epoch};
      return passes_repeat(*network_, pass, term_, v,
                           network_->product(v, pass, term_, false).mean);
    });
  }
  const BatchRange all = batches_of(draws);
  const int groups = trial_.exact ? 1 : kBatches;

  GroupMeans means(network_->size);
  for (int g = 0; g < groups; ++g) {
    if (draws.progress) draws.progress(0);
    const kernels::Range group = even_share({all.first, all.count}, groups, g);
    const Pass pass = guarded([&] {
      return network_->gradient({all.seed, group.first, group.count});
    });
    require_finite(pass.losses.allFinite(), "loss");
    losses_.insert(losses_.end(), pass.losses.begin(), pass.losses.end());
    means.add(pass.loss(), guarded([&] { return network_->download(pass.mean); }), pass.rows.sum());
  }
  return means.first_order(widening_for_rarity(trial_.rarity, all.count));
}

Objective::Products NetworkObjective::products(const Vector& /*point*/, const Draws& draws) {
  return [this, draws](const Vector& v) { return product(v, draws, true); };
}

/// Rounding errors that differ among 16 batches shrink fourfold in their mean, and those that are a
/// share of the Hessian do not. Running sums and the vector's own rounding set the least floor.
Rounding NetworkObjective::rounding(const Vector& /*point*/, const FirstOrder& at,
                                    double hessian_norm) {
  const Jitter& jitter = trial_.jitter;
  const double least = least_rounding(*network_);
  return {
      .loss = std::max(jitter.loss, network_->epsilon * std::abs(at.loss)),
      .gradient = std::max(jitter.gradient, least * at.gradient.norm()),
      .hessian = kRoundingSafety * std::max(std::max(least, jitter.relative_product) * hessian_norm,
                                            jitter.product / 4)};
}

/// Far from the vectors that the trial and the stages take.
DeviceVector NetworkObjective::random_vector(Index index, bool normal) {
  return network_->random_vector(look_.seed, (1ULL << 60) + index, normal);
}

ProbeResult NetworkObjective::probe(Journal& journal, Index index, Index steps) {
  return guarded([&] {
    const DeviceVector start = random_vector(index, steps > 0).normalized();
    const DeviceProduct first = product(journal, start, true);
    ProbeResult found{start.dot(first.mean), first.quotients};
    const auto times = [&](const DeviceVector& v) {
      return v.held == start.held ? first.mean : product(journal, v, false).mean;
    };
    if (steps > 0) found.rule = lanczos_quadrature(times, start, steps);
    return found;
  });
}

std::unique_ptr<VectorSpace> NetworkObjective::space(Journal& journal, const Matrix& excluded,
                                                     Index count, Index start) {
  std::vector<DeviceVector> known(excluded.cols());
  for (Index j = 0; j < excluded.cols(); ++j) known[j] = network_->upload(excluded.col(j));
  return std::make_unique<DeviceSpace>(
      *network_,
      [this, &journal](const DeviceVector& v) { return product(journal, v, false).mean; }, known,
      [this, next = start]() mutable {
        return random_vector(std::exchange(next, next + kProbeStride), true);
      },
      std::min(EndSearch::capacity(network_->size, count), network_->size - excluded.cols() + 1));
}

/// Only a product that a checkpoint will hold crosses to the host.
NetworkObjective::DeviceProduct NetworkObjective::product(Journal& journal, const DeviceVector& v,
                                                          bool quotients) {
  if (!journal.has_room(network_->size)) {
    ++journal.count;
    return product(v, look_, quotients);
  }
  const Product kept =
      journal.apply([&](const Vector& values) { return product(values, look_, quotients); },
                    network_->download(v));
  return {network_->upload(kept.mean), kept.quotients};
}

HessianProduct NetworkObjective::product(const Vector& v, const Draws& draws, bool quotients) {
  return guarded([&] {
    const DeviceProduct found = product(network_->upload(v), draws, quotients);
    return HessianProduct{network_->download(found.mean), found.quotients};
  });
}

NetworkObjective::DeviceProduct NetworkObjective::product(const DeviceVector& v, const Draws& draws,
                                                          bool quotients) {
  if (draws.progress) draws.progress(0);
  const BatchRange batches = batches_of(draws);
  const bool each = quotients && !trial_.exact;
  const Pass pass = guarded([&] { return network_->product(v, batches, term_, each); });
  check_losses(batches, pass.losses);
  require_finite(std::isfinite(pass.mean.norm()), "second derivative");
  DeviceProduct found{.mean = pass.mean, .quotients = {}};
  if (!each) {
    found.quotients = Vector::Constant(kBatches, quotients ? v.dot(found.mean) : 0);
    return found;
  }
  // Every error of an eigenvalue or of the trace comes from the scatter of these.
  found.quotients = pass.quotients_in(kBatches);
  const Vector scatter = found.quotients.array() - found.quotients.mean();
  found.quotients += (widening_for_rarity(trial_.rarity, batches.count) - 1) * scatter;
  return found;
}

/// Every product must meet the loss that its batch gave at first.
void NetworkObjective::check_losses(const BatchRange& batches, const Vector& losses) {
  std::uint64_t place = batches.first - batches_of(look_).first;
  for (const double loss : losses) {
    if (place == losses_.size()) losses_.push_back(loss);
    if (place < losses_.size())
      require_same_loss(*network_, losses_[place], loss, trial_.loss_tolerance);
    ++place;
  }
}

}  // namespace warmstart
