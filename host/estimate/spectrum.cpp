// The plain estimate, minimum of the mean's eigenvalues, is biased low, and far beyond its standard
// error when the eigenvalue is repeated. The bracket's ends are each biased outwards instead:
//   low:  the least of (eigenvalue - t * its standard error) over every eigenpair of the mean;
//   high: each half's lowest eigenvector, judged on the other half's batches. Any fixed vector's
//         Rayleigh quotient bounds the true minimum from above.
#include "host/estimate/spectrum.hpp"

#include <algorithm>
#include <limits>

#include "host/estimate/batches.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

constexpr int kHalf = kBatches / 2;
using BlockPairs = std::array<Eigenpairs, 2>;

Matrix restricted(const Matrix& block, const Matrix& subspace) {
  return inner(subspace, times(block, subspace));
}

/// Solves both blocks, and gives the vectors in the unrestricted coordinates.
BlockPairs solve(const Blocks& blocks, const std::optional<Matrix>& subspace,
                 Eigenpairs (*solver)(Matrix)) {
  BlockPairs pairs{solver(subspace ? restricted(blocks[0], *subspace) : blocks[0]),
                   solver(blocks[1])};
  if (subspace) pairs[0].vectors = times(*subspace, pairs[0].vectors);
  return pairs;
}

/// Which block holds the smallest eigenvalue.
int lowest_block(const Vector& first, const Vector& second) {
  return first.size() == 0 || (second.size() > 0 && second(0) < first(0)) ? 1 : 0;
}

/// v'Hv for each column v.
Vector quotients(const Matrix& block, const Matrix& vectors) {
  return times(block, vectors).cwiseProduct(vectors).colwise().sum().transpose();
}

Spectrum describe(const Vector& first, const Vector& second) {
  Spectrum spectrum{{first, second}, {}, 0};
  spectrum.smallest.value = spectrum.values[lowest_block(first, second)](0);
  for (const Vector& values : spectrum.values) {
    if (values.size() > 0) spectrum.norm = std::max(spectrum.norm, values.cwiseAbs().maxCoeff());
  }
  return spectrum;
}

}  // namespace

Spectrum analyze_spectrum(const Blocks& mean, const BatchMean& batch_mean,
                          const std::optional<Matrix>& subspace, int threads, double student) {
  if (!batch_mean) {
    return describe(eigenvalues(subspace ? restricted(mean[0], *subspace) : mean[0]),
                    eigenvalues(mean[1]));
  }

  BlockPairs whole;
  std::array<BlockPairs, 2> halves;
  parallel_for(3, threads, [&](int task) {
    if (task == 0) {
      whole = solve(mean, subspace, eigenpairs);
    } else {
      halves[task - 1] =
          solve(batch_mean((task - 1) * kHalf, task * kHalf), subspace, lowest_eigenpair);
    }
  });

  std::array<Matrix, 2> along{Matrix(whole[0].values.size(), kBatches),
                              Matrix(whole[1].values.size(), kBatches)};
  Matrix held_out(1, kBatches);
  parallel_for(kBatches, threads, [&](int b) {
    const Blocks batch = batch_mean(b, b + 1);
    for (int k = 0; k < 2; ++k) {
      if (along[k].rows() > 0) along[k].col(b) = quotients(batch[k], whole[k].vectors);
    }
    const BlockPairs& other = halves[b < kHalf ? 1 : 0];
    const int k = lowest_block(other[0].values, other[1].values);
    held_out(0, b) = quotients(batch[k], other[k].vectors)(0);
  });

  Spectrum spectrum = describe(whole[0].values, whole[1].values);
  double low = std::numeric_limits<double>::infinity();
  for (int k = 0; k < 2; ++k) {
    if (along[k].rows() == 0) continue;
    low = std::min(low, (whole[k].values - student * standard_errors(along[k])).minCoeff());
  }
  spectrum.smallest.low = low;
  spectrum.smallest.high =
      std::max(spectrum.smallest.value, held_out.mean() + student * standard_errors(held_out)(0));
  return spectrum;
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
