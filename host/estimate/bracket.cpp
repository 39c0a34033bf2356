#include "host/estimate/bracket.hpp"

#include <algorithm>

#include "host/estimate/batches.hpp"

namespace warmstart {

HeldOut held_out_of(std::vector<Matrix> batches) {
  Matrix mean = Matrix::Zero(batches[0].rows(), batches[0].cols());
  for (const Matrix& batch : batches) mean += batch / static_cast<double>(batches.size());
  return {std::move(mean), [batches = std::move(batches)](const Vector& weights) {
            Vector quotients(std::ssize(batches));
            const Index n = weights.size();
            for (Index b = 0; const Matrix& batch : batches)
              quotients(b++) = weights.dot(times(batch.topLeftCorner(n, n), weights).col(0));
            return quotients;
          }};
}

Interval bracket(const Vector& values, const Vector& margins, Index place, Index rank,
                 const std::vector<HeldOut>& held_out, double t_quantile) {
  Matrix judged(1, 0);
  for (const HeldOut& samples : held_out) {
    Vector worst = Vector::Ones(1);
    if (rank > 0)
      worst = eigenpairs(samples.mean.topLeftCorner(rank + 1, rank + 1)).vectors.col(rank);
    judged = beside(judged, samples.quotients(worst).transpose());
  }
  const double margin = t_quantile * standard_errors(judged)(0);
  const double value = values(place);
  while (place > 0 && values(place) - values(place - 1) < margins(place) + margins(place - 1))
    --place;
  // Either set of samples may have missed a rare one of high curvature, so the lower bound of the
  // two is taken.
  return {
      value,
      std::min((values - margins).tail(values.size() - place).minCoeff(), judged.mean() - margin),
      std::max(value, judged.mean() + margin)};
}

Interval negated(const Interval& interval) {
  const auto minus = [](const std::optional<double>& end) {
    return end ? std::optional(-*end) : end;
  };
  return {-interval.value, minus(interval.high), minus(interval.low)};
}

Interval widen(Interval interval, double margin) {
  if (interval.low) *interval.low -= margin;
  if (interval.high) *interval.high += margin;
  return interval;
}

Verdict verdict_of(const Interval& interval) {
  if (interval.low && *interval.low > 0) return Verdict::kConvex;
  if (interval.high && *interval.high < 0) return Verdict::kNonconvex;
  return Verdict::kUnresolved;
}

}  // namespace warmstart
