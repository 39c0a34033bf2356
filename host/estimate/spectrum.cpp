// Each half of the batches is held out from the other half's eigenvectors.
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

/// One eigenvector among those of the whole matrix.
struct Ranked {
  Index place;
  Index copy;  // of the second block
};

/// The first, second, ... eigenvalue with its repeats.
std::vector<Ranked> ranked(const std::vector<Place>& places, const SpectrumRequest& request) {
  std::vector<Ranked> ranks;
  for (Index i = 0; i < std::ssize(places); ++i) {
    const Index copies = places[i].block == 0 ? 1 : request.copies;
    for (Index copy = 0; copy < copies && std::ssize(ranks) < request.count; ++copy)
      ranks.push_back({i, copy});
  }
  return ranks;
}

/// U'(sign H)U, where U has the eigenvectors at one end, with their repeats.
Matrix projected(const Blocks& batch, const BlockPairs& pairs, double sign,
                 const SpectrumRequest& request) {
  Blocks within;
  for (int k = 0; k < 2; ++k) {
    const Matrix& vectors = pairs[k].vectors;
    if (vectors.size() > 0) within[k] = sign * inner(vectors, times(batch[k], vectors));
  }
  const std::vector<Place> places = in_order(pairs, sign);
  const std::vector<Ranked> ranks = ranked(places, request);
  return Matrix::NullaryExpr(std::ssize(ranks), std::ssize(ranks), [&](Index i, Index j) {
    const Place& row = places[ranks[i].place];
    const Place& column = places[ranks[j].place];
    const bool coupled = row.block == column.block && ranks[i].copy == ranks[j].copy;
    return coupled ? within[row.block](row.index, column.index) : 0;
  });
}

/// The evidence on the mean's errors.
struct Scatter {
  std::array<Vector, 2> errors;              // of each block's eigenvalues
  std::array<std::vector<HeldOut>, 2> ends;  // from each half
};

std::vector<EndPair> list_end(const BlockPairs& whole, const std::optional<Scatter>& scatter,
                              int end, const SpectrumRequest& request) {
  const std::vector<Place> places = in_order(whole, end == 0 ? 1 : -1);
  const std::vector<Ranked> ranks = ranked(places, request);
  std::vector<EndPair> pairs;
  for (const Ranked& rank : ranks) {
    const Place& place = places[rank.place];
    const Matrix& vectors = whole[place.block].vectors;
    pairs.push_back({.value = {place.value, {}, {}},
                     .block = place.block,
                     .copy = rank.copy,
                     .vector = vectors.size() > 0 ? Vector(vectors.col(place.index)) : Vector()});
  }
  if (scatter) {
    Vector values(std::ssize(places));
    Vector margins(values.size());
    for (Index i = 0; const Place& place : places) {
      values(i) = place.value;
      margins(i++) = request.t_quantile * scatter->errors[place.block](place.index);
    }
    for (Index j = 0; j < std::ssize(pairs); ++j)
      pairs[j].value =
          bracket(values, margins, ranks[j].place, j, scatter->ends[end], request.t_quantile);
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
  std::array<std::array<BlockPairs, 2>, 2> chosen;  // by half, and then by end
  parallel_for(3, request.threads, [&](int task) {
    if (task == 0) {
      whole = solve(mean, subspace, true);
      return;
    }
    const Blocks half = batch_mean((task - 1) * kHalf, task * kHalf);
    const auto first = extreme_eigenpairs(restricted(half[0], subspace), request.count);
    const auto second = extreme_eigenpairs(half[1], request.count);
    for (int end = 0; end < 2; ++end)
      chosen[task - 1][end] = {unrestricted(first[end], subspace), second[end]};
  });

  std::array<Matrix, 2> along{Matrix(whole[0].values.size(), kBatches),
                              Matrix(whole[1].values.size(), kBatches)};
  std::array<std::array<Matrix, kBatches>, 2> projections;  // by end
  parallel_for(kBatches, request.threads, [&](int b) {
    const Blocks batch = batch_mean(b, b + 1);
    for (int k = 0; k < 2; ++k) {
      if (along[k].rows() > 0) along[k].col(b) = quotients(batch[k], whole[k].vectors);
    }
    for (int end = 0; end < 2; ++end)
      projections[end][b] =
          projected(batch, chosen[1 - b / kHalf][end], end == 0 ? 1 : -1, request);
  });
  Scatter scatter;
  for (int end = 0; end < 2; ++end) {
    const std::array<Matrix, kBatches>& all = projections[end];
    scatter.ends[end] = {held_out_of({all.begin(), all.begin() + kHalf}),
                         held_out_of({all.begin() + kHalf, all.end()})};
  }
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

}  // namespace warmstart
