// Fine-tuning between the two-class tasks of a labelled data set, and how well each bound ranks the
// pairs of tasks by their risk.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "host/finetune/task.hpp"
#include "warmstart/interval.hpp"

namespace warmstart::finetune {

struct PairsProtocol {
  std::vector<Matrix> classes;  // the rows of each
  std::vector<double> cutoffs;
  std::vector<Index> counts;
  std::vector<Index> ranks;  // the k of each B_k
  Index repeats = 0;
  std::uint64_t seed = 0;
  Concentration concentration;
};

/// Two classes, by position. The first is labelled +1.
using ClassPair = std::array<Index, 2>;

/// A figure, with the interval and the standard error that the draws leave in it, by the jackknife.
struct Jackknifed : Interval {
  std::optional<double> error = {};
};

/// The outcome for one cutoff and one sample size.
struct PairsTable {
  double cutoff;
  Index count;
  std::vector<std::pair<ClassPair, ClassPair>> pairs;  // source and target, with no class in common
  Matrix means;  // over the draws: a row for each pair, and the columns of pair_columns()
  std::vector<Jackknifed> correlations;  // squared, with the risk, of the columns from kDistance on
  std::vector<double> median_ratios;     // of the same columns to the risk
  double beats_scratch;                  // the share of these pairs
  double beats_scratch_sharing;          // of the pairs that give one class the same label
  double teacher_norm;                   // the median
};

inline constexpr Index kDistance = 2;

/// "risk", "scratch", "distance", "simple", and then "bound_K" and "bound_K_g" for each rank.
std::vector<std::string> pair_columns(const std::vector<Index>& ranks);

/// By cutoff, then by count. `progress` gets the share done.
std::vector<PairsTable> compare_pairs(const PairsProtocol& protocol, int threads,
                                      const std::function<void(double)>& progress);

}  // namespace warmstart::finetune
