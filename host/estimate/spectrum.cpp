// The plain estimates, the mean's eigenvalues, are spread out by noise, and far beyond their
// standard errors where an eigenvalue is repeated. The ends of a bracket are each biased outwards
// instead. For the j-th lowest eigenvalue:
//   low:  the least of (eigenvalue - t * its standard error) over the mean's eigenpairs from the
//   j-th
//         up, and over the lower ones that the samples cannot tell from it;
//   high: the span of each half's j lowest eigenvectors, judged on the other half's batches. The
//         largest Rayleigh quotient in any fixed span of j vectors bounds the true value from
//         above.
// The highest eigenvalues are the lowest of the negated matrix.
#include "host/estimate/spectrum.hpp"

#include <algorithm>

#include "host/runtime/parallel.hpp"

namespace warmstart {
namespace {

constexpr int kHalf = kBatches / 2;
using BlockPairs = std::array<Eigenpairs, 2>;

Matrix restricted(const Matrix& block, const std::optional<Matrix>& subspace) {
  return subspace ? inner(*subspace, times(block, *subspace)) : block;
}

Eigenpairs unrestricted(Eigenpairs pairs, const std::optional<Matrix>& subspace) {
  if (subspace) pairs.vectors = times(*subspace, pairs.vectors);
  return pairs;
}

/// v'Hv for each column v.
Vector quotients(const Matrix& block, const Matrix& vectors) {
  return times(block, vectors).cwiseProduct(vectors).colwise().sum().transpose();
}

/// An eigenvalue of sign * H, and where it stands in its block.
struct Place {
  double value;
  int block;
  Index index;
};

/// Those of both blocks, ascending.
std::vector<Place> in_order(const BlockPairs& pairs, double sign) {
  std::vector<Place> places;
  for (int k = 0; k < 2; ++k) {
    for (Index i = 0; i < pairs[k].values.size(); ++i)
      places.push_back({sign * pairs[k].values(i), k, i});
  }
  std::ranges::stable_sort(places, {}, &Place::value);
  return places;
}

/// For the first, second, ... eigenvalue with its repeats, which of the places it has.
std::vector<Index> ranked(const std::vector<Place>& places, const SpectrumRequest& request) {
  std::vector<Index> ranks;
  for (Index i = 0; i < std::ssize(places) && std::ssize(ranks) < request.count; ++i) {
    const Index copies = places[i].block == 0 ? 1 : request.copies;
    ranks.insert(ranks.end(), std::min(copies, request.count - std::ssize(ranks)), i);
  }
  return ranks;
}

/// What one half of the batches takes for one end's eigenvectors, and what the other half says.
class HeldOut {
 public:
  HeldOut() = default;
  HeldOut(BlockPairs pairs, double sign) : pairs_(std::move(pairs)), sign_(sign) {}

  /// Takes batch b of the other half.
  void judge(int b, const Blocks& batch) {
    for (int k = 0; k < 2; ++k) {
      const Matrix& vectors = pairs_[k].vectors;
      if (vectors.size() == 0) continue;
      within_[k][b] = sign_ * inner(vectors, times(batch[k], vectors));
      within_[k][b].diagonal() = sign_ * quotients(batch[k], vectors);
    }
  }

  /// For each rank, one row: the batches' quotients along the worst direction in the span of the
  /// vectors up to that rank.
  [[nodiscard]] Matrix worst_quotients(const SpectrumRequest& request) const {
    const std::vector<Place> places = in_order(pairs_, sign_);
    const std::vector<Index> ranks = ranked(places, request);
    Matrix rows(std::ssize(ranks), kHalf);
    std::array<std::vector<Index>, 2> spans;
    std::array<Vector, 2> worst;
    for (Index j = 0; j < rows.rows(); ++j) {
      if (const Place& place = places[ranks[j]]; j == 0 || ranks[j] > ranks[j - 1]) {
        spans[place.block].push_back(place.index);
        worst[place.block] = worst_in(within_[place.block], spans[place.block]);
      }
      const bool second =
          spans[0].empty() || (!spans[1].empty() && worst[1].sum() > worst[0].sum());
      rows.row(j) = worst[second ? 1 : 0];
    }
    return rows;
  }

 private:
  using Matrices = std::array<Matrix, kHalf>;

  static Vector worst_in(const Matrices& batches, const std::vector<Index>& span) {
    Matrix sum = Matrix::Zero(std::ssize(span), std::ssize(span));
    for (const Matrix& batch : batches) sum += batch(span, span);
    const Vector top = eigenpairs(sum).vectors.rightCols(1);
    return Vector::NullaryExpr(
        kHalf, [&](Index b) { return top.dot(Matrix(batches[b](span, span)) * top); });
  }

  BlockPairs pairs_;
  double sign_ = 1;
  std::array<Matrices, 2> within_;  // U'HU for each block and batch
};

/// The evidence on the mean's errors.
struct Scatter {
  std::array<Vector, 2> errors;                // of each block's eigenvalues
  std::array<std::array<HeldOut, 2>, 2> ends;  // by end, and then by the half that judges
};

std::vector<EndPair> list_end(const BlockPairs& whole, const std::optional<Scatter>& scatter,
                              int end, const SpectrumRequest& request) {
  const std::vector<Place> places = in_order(whole, end == 0 ? 1 : -1);
  const std::vector<Index> ranks = ranked(places, request);
  std::vector<EndPair> pairs;
  for (const Index rank : ranks) {
    const Place& place = places[rank];
    const Matrix& vectors = whole[place.block].vectors;
    pairs.push_back({.value = {place.value, {}, {}},
                     .block = place.block,
                     .copy = std::ssize(pairs) - (std::ranges::find(ranks, rank) - ranks.begin()),
                     .vector = vectors.size() > 0 ? Vector(vectors.col(place.index)) : Vector()});
  }
  if (scatter) {
    Vector values(std::ssize(places));
    Vector margins(values.size());
    for (Index i = 0; const Place& place : places) {
      values(i) = place.value;
      margins(i++) = request.student * scatter->errors[place.block](place.index);
    }
    const Matrix judged = beside(scatter->ends[end][0].worst_quotients(request),
                                 scatter->ends[end][1].worst_quotients(request));
    for (Index j = 0; j < std::ssize(pairs); ++j) {
      const Matrix row = judged.row(j);
      Interval& value = pairs[j].value;
      value.low = lower_end(values, margins, ranks[j]);
      value.high = std::max(value.value, row.mean() + request.student * standard_errors(row)(0));
    }
  }
  for (EndPair& pair : pairs) pair.value = end == 0 ? pair.value : negated(pair.value);
  return pairs;
}

BlockPairs solve(const Blocks& blocks, const std::optional<Matrix>& subspace, bool vectors) {
  if (!vectors)
    return {Eigenpairs{eigenvalues(restricted(blocks[0], subspace)), {}},
            Eigenpairs{eigenvalues(blocks[1]), {}}};
  return {unrestricted(eigenpairs(restricted(blocks[0], subspace)), subspace),
          eigenpairs(blocks[1])};
}

/// Also solves the mean, into `whole`.
Scatter measure_scatter(const Blocks& mean, const BatchMean& batch_mean,
                        const SpectrumRequest& request, BlockPairs& whole) {
  const std::optional<Matrix>& subspace = request.subspace;
  Scatter scatter;
  parallel_for(3, request.threads, [&](int task) {
    if (task == 0) {
      whole = solve(mean, subspace, true);
      return;
    }
    const Blocks half = batch_mean((task - 1) * kHalf, task * kHalf);
    const auto first = extreme_eigenpairs(restricted(half[0], subspace), request.count);
    const auto second = extreme_eigenpairs(half[1], request.count);
    for (int end = 0; end < 2; ++end)
      scatter.ends[end][2 - task] = {{unrestricted(first[end], subspace), second[end]},
                                     end == 0 ? 1.0 : -1.0};
  });

  std::array<Matrix, 2> along{Matrix(whole[0].values.size(), kBatches),
                              Matrix(whole[1].values.size(), kBatches)};
  parallel_for(kBatches, request.threads, [&](int b) {
    const Blocks batch = batch_mean(b, b + 1);
    for (int k = 0; k < 2; ++k) {
      if (along[k].rows() > 0) along[k].col(b) = quotients(batch[k], whole[k].vectors);
    }
    for (auto& halves : scatter.ends) halves[b / kHalf].judge(b % kHalf, batch);
  });
  for (int k = 0; k < 2; ++k) {
    if (along[k].rows() > 0) scatter.errors[k] = standard_errors(along[k]);
  }
  return scatter;
}

}  // namespace

Spectrum analyze_spectrum(const Blocks& mean, const BatchMean& batch_mean,
                          const SpectrumRequest& request) {
  BlockPairs whole;
  std::optional<Scatter> scatter;
  if (batch_mean) {
    scatter = measure_scatter(mean, batch_mean, request, whole);
  } else {
    whole = solve(mean, request.subspace, request.vectors);
  }
  Spectrum spectrum{.values = {whole[0].values, whole[1].values},
                    .lowest = list_end(whole, scatter, 0, request),
                    .highest = list_end(whole, scatter, 1, request)};
  spectrum.norm = std::max(std::abs(spectrum.smallest().value), std::abs(spectrum.largest().value));
  return spectrum;
}

double lower_end(const Vector& values, const Vector& margins, Index place) {
  while (place > 0 && values(place) - values(place - 1) < margins(place) + margins(place - 1))
    --place;
  return (values - margins).tail(values.size() - place).minCoeff();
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
