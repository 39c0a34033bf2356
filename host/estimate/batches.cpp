#include "host/estimate/batches.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace warmstart {

void keep(Archive& archive, kernels::Range& range) { archive.in_order(range); }

namespace {

/// Bounds what ranks exchange, and so also the number of them that can share one estimate.
constexpr double kMostRounds = 256;

/// Enough to keep every thread busy, within 256 MB of sums.
std::int64_t pieces_at_once(const Integrand::Cost& cost, int ranks, double length) {
  const double wanted =
      cost.pace.threads * std::max(cost.pace.piece_work / cost.work, 8192.0) / length;
  const double room = 0x1p25 / static_cast<double>(cost.sums * ranks);
  return ranks * static_cast<std::int64_t>(
                     std::clamp<double>(std::min(std::ceil(wanted), room), 1, kBatches));
}

std::int64_t pieces_in_batch(const Integrand::Cost& cost, double length) {
  const double shortest = std::max(cost.pace.piece_work / cost.work, cost.pace.piece_samples);
  return static_cast<std::int64_t>(std::clamp(std::ceil(length / shortest), 1.0, kMostRounds));
}

/// Integrand::add(), with the help of the team. A range's sums do not depend on who adds them.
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

}  // namespace

kernels::Range Integrand::batch(kernels::Range samples, int number) const {
  return even_share(samples, kBatches, number);
}

kernels::Range even_share(kernels::Range whole, std::uint64_t parts, std::uint64_t index) {
  const std::uint64_t longer = whole.count % parts;
  return {whole.first + index * (whole.count / parts) + std::min(index, longer),
          whole.count / parts + (index < longer ? 1 : 0)};
}

std::uint64_t Batches::count() const {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

Vector Batches::mean(int first, int last) const {
  Vector total = Vector::Zero(sums.rows());
  std::uint64_t count = 0;
  for (int b = first; b < last; ++b) {
    total += sums.col(b);
    count += counts[b];
  }
  total /= static_cast<double>(count);
  return total;
}

Vector Batches::errors() const {
  // In strips, so that the means take no second copy of the sums.
  constexpr Index kStrip = 4096;
  const Vector scales =
      Vector::NullaryExpr(kBatches, [&](Index b) { return 1 / static_cast<double>(counts[b]); });
  Vector found(sums.rows());
  for (Index first = 0; first < sums.rows(); first += kStrip) {
    const Index rows = std::min(kStrip, sums.rows() - first);
    found.segment(first, rows) =
        standard_errors(sums.middleRows(first, rows) * scales.asDiagonal());
  }
  return found;
}

const Batches& Summation::run(Integrand& integrand, kernels::Range samples,
                              const kernels::Progress& progress,
                              const std::function<bool()>& enough) {
  const Integrand::Cost cost = integrand.cost();
  const double batch_length = std::ceil(static_cast<double>(samples.count) / kBatches);
  if (rounds_ == 0) {
    rounds_ = pieces_in_batch(cost, batch_length);
    batches_.sums.setZero(cost.sums - cost.pooled, kBatches);
    batches_.pooled.setZero(cost.pooled);
  }
  const int ranks = integrand.team() != nullptr ? integrand.team()->place().size : 1;
  const std::int64_t at_once =
      pieces_at_once(cost, ranks, batch_length / static_cast<double>(rounds_));
  const auto report = [&](std::uint64_t done) {
    if (progress) progress(std::min(batches_.count() + done, samples.count));
  };

  Matrix sums;
  while (done_ < all_pieces()) {
    // Piece i is part i / kBatches of batch i % kBatches.
    std::vector<kernels::Range> pieces;
    for (std::int64_t i = done_; i < std::min(done_ + at_once, all_pieces()); ++i) {
      const kernels::Range batch = integrand.batch(samples, static_cast<int>(i % kBatches));
      pieces.push_back(even_share(batch, rounds_, i / kBatches));
    }
    sums.setZero(cost.sums, std::ssize(pieces));
    add_on_ranks(integrand, pieces, {sums.data(), static_cast<std::size_t>(sums.size())}, report);

    // The batches must stay equally long, so an early end comes with the last whole round in hand.
    const std::int64_t in_hand = done_ + sums.cols();
    const std::int64_t whole_rounds = in_hand - in_hand % kBatches;
    const bool ending = enough && enough() && whole_rounds > done_;
    for (Index i = 0; done_ < (ending ? whole_rounds : in_hand); ++i, ++done_) {
      batches_.sums.col(done_ % kBatches) += sums.col(i).head(cost.sums - cost.pooled);
      batches_.pooled += sums.col(i).tail(cost.pooled);
      batches_.counts[done_ % kBatches] += pieces[i].count;
    }
    if (ending) done_ = all_pieces();
  }
  return batches_;
}

void Summation::keep(Archive& archive) {
  archive("rounds", rounds_);
  archive("done", done_);
  archive("sums", batches_.sums);
  archive.if_present("pooled", batches_.pooled);
  for (int b = 0; b < kBatches; ++b) archive("count" + std::to_string(b), batches_.counts[b]);
}

Vector standard_errors(const Matrix& batch_means) {
  const auto count = static_cast<double>(batch_means.cols());
  const Matrix deviations = batch_means.colwise() - batch_means.rowwise().mean().eval();
  Vector errors(deviations.rows());
  // At large t the squares of the deviations would underflow.
  for (Index i = 0; i < errors.size(); ++i) errors(i) = deviations.row(i).blueNorm();
  return errors / std::sqrt(count * (count - 1));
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
