#include "host/finetune/held_out.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "host/numerics/statistics.hpp"

namespace warmstart::finetune {
namespace {

/// Pairs of an entry of each that are equal.
double matching_pairs(const RowKeys& keys, RowKeys others) {
  std::ranges::sort(others);
  double pairs = 0;
  for (const std::uint64_t key : keys)
    pairs += std::ranges::upper_bound(others, key) - std::ranges::lower_bound(others, key);
  return pairs;
}

}  // namespace

Score mean_over_rows(const Vector& values) {
  RunningMean mean;
  for (const double value : values) mean.add(value);
  Score score;
  if (mean.count() > 0) score.value = mean.mean();
  if (mean.count() > 1) score.error = mean.standard_error();
  return score;
}

void score_labels(const OtherInputs& held_out, const Vector& outputs,
                  const std::vector<Index>& places, Scores& scores) {
  const Vector& labels = held_out.labels.value();
  scores.test_error = mean_over_rows((outputs - labels)(places).cwiseAbs2());
  if (!held_out.threshold) return;
  const Vector sides = (outputs.array() - *held_out.threshold).sign() *
                       (labels.array() - *held_out.threshold).sign();
  scores.accuracy = mean_over_rows((sides(places).array() + 1) / 2);  // a tie counts as a guess
}

RowKeys row_keys(const MatrixView& x, RowKeys keys) {
  const std::size_t first = keys.size();
  keys.resize(first + x.rows());
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) boost::hash_combine(keys[first + i], x(i, j));
  }
  return keys;
}

bool share_rows(const RowKeys& held_out, RowKeys trained) {
  constexpr double kMargin = 3;
  const auto count = static_cast<double>(held_out.size());
  const double chance =
      (matching_pairs(held_out, held_out) - count) / std::max(count * (count - 1), 1.0);
  const double expected = chance * count * static_cast<double>(trained.size());
  return matching_pairs(held_out, std::move(trained)) > kMargin * expected;
}

void drop_trained(std::vector<Index>& places, const Matrix& held_out, const Sample& sample,
                  const Matrix& pretraining) {
  const RowKeys keys = row_keys(held_out);
  RowKeys trained = row_keys(sample.x, row_keys(pretraining));
  std::ranges::sort(trained);
  std::erase_if(places, [&](Index i) { return std::ranges::binary_search(trained, keys[i]); });
}

}  // namespace warmstart::finetune
