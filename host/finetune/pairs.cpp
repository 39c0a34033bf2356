#include "host/finetune/pairs.hpp"

#include <algorithm>
#include <cmath>

#include "host/estimate/repeats.hpp"
#include "host/finetune/teacher_fit.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart::finetune {
namespace {

/// A task's inputs are centred on their own mean.
struct ClassTask {
  ClassPair classes;
  Eigen::RowVectorXd mean = {};
  Covariance covariance = {};
  std::vector<Vector> teachers = {};  // by cutoff
};

ClassTask make_task(const PairsProtocol& protocol, const std::vector<Matrix>& moments,
                    ClassPair pair) {
  const Matrix& plus = protocol.classes[pair[0]];
  const Matrix& minus = protocol.classes[pair[1]];
  const auto total = static_cast<double>(plus.rows() + minus.rows());
  const Eigen::RowVectorXd mean = (plus.colwise().sum() + minus.colwise().sum()) / total;
  // Each class's moments are about its own mean, so that nothing large cancels.
  const Eigen::RowVectorXd gap = plus.colwise().mean() - minus.colwise().mean();
  const double balance = static_cast<double>(plus.rows() * minus.rows()) / (total * total);
  const Matrix sigma =
      (moments[pair[0]] + moments[pair[1]]) / total + balance * gap.transpose() * gap;
  const NormalEquations equations{Covariance::of_matrix(sigma), 2 * balance * gap.transpose()};
  ClassTask task{pair, mean, equations.sigma};
  for (const double cutoff : protocol.cutoffs) task.teachers.push_back(equations.solve(cutoff));
  return task;
}

/// For one target, count and draw: the columns of pair_columns(), a row for each of `differences`.
/// Those, `targets` and `z` (the inputs, one a column) are in the target's eigenbasis. `sigma` is
/// that of the task's `rows`.
Matrix measure_draw(const PairsProtocol& protocol, const Covariance& sigma, Index rows,
                    const Matrix& z, const Matrix& differences, const Matrix& targets) {
  const Matrix x = z.transpose();
  const Fit fit({x, Vector::Zero(x.rows())});
  // The risk is over the rows that were not drawn. The limit has no error on the others.
  const double over_others = static_cast<double>(rows) / static_cast<double>(rows - x.rows());
  const auto risks = [&](const Matrix& starts) -> Vector {
    return (starts - times(fit.basis, inner(fit.basis, starts))).cwiseAbs2().transpose() *
           sigma.values() * over_others;
  };
  const double error = sigma.distance_to(x) * over_others;
  const double g = protocol.concentration.g(sigma, x.rows());
  Matrix columns(differences.cols(), kDistance + 2 + 2 * std::ssize(protocol.ranks));
  columns.col(0) = risks(differences);
  columns.col(1) = risks(targets).replicate(differences.cols() / targets.cols(), 1);
  columns.col(kDistance) = differences.colwise().squaredNorm();
  for (Index row = 0; row < columns.rows(); ++row) {
    const RankBounds bounds(sigma, differences.col(row), error, g);
    Index column = kDistance + 1;
    columns(row, column++) = bounds.simple;
    for (const Index k : protocol.ranks) {
      columns(row, column++) = k <= sigma.rank() ? bounds.by_rank(k - 1) : NAN;
      columns(row, column++) = k <= sigma.rank() ? bounds.by_rank_with_g(k - 1) : NAN;
    }
  }
  return columns;
}

/// By table, then by draw: the columns of pair_columns(). A pair's row is target * tasks + source.
using PairDraws = std::vector<std::vector<Matrix>>;

void measure_target(const PairsProtocol& protocol, const std::vector<ClassTask>& tasks, Index index,
                    PairDraws& draws) {
  const ClassTask& task = tasks[index];
  const Index sources = std::ssize(tasks);
  const Index cutoffs = std::ssize(protocol.cutoffs);
  Matrix teachers(task.mean.size(), sources * cutoffs);
  for (Index j = 0; j < teachers.cols(); ++j)
    teachers.col(j) = tasks[j / cutoffs].teachers[j % cutoffs];
  teachers = task.covariance.to_eigenbasis(teachers);
  const Matrix targets = teachers.middleCols(index * cutoffs, cutoffs);
  const Matrix differences = targets.replicate(1, sources) - teachers;
  const Covariance sigma = Covariance::diagonal(task.covariance.values());

  const Matrix& plus = protocol.classes[task.classes[0]];
  const Matrix& minus = protocol.classes[task.classes[1]];
  const Index most = std::ranges::max(protocol.counts);
  for (Index repeat = 0; repeat < protocol.repeats; ++repeat) {
    const Draw draw{protocol.seed, static_cast<std::uint64_t>(repeat * sources + index)};
    const std::vector<Index> chosen = random_rows(plus.rows() + minus.rows(), most, draw);
    Matrix z(task.mean.size(), most);
    for (Index i = 0; const Index row : chosen)
      z.col(i++) = (row < plus.rows() ? plus.row(row) : minus.row(row - plus.rows())) - task.mean;
    z = task.covariance.to_eigenbasis(z);
    for (Index i = 0; i < std::ssize(protocol.counts); ++i) {
      const Matrix columns = measure_draw(protocol, sigma, plus.rows() + minus.rows(),
                                          z.leftCols(protocol.counts[i]), differences, targets);
      for (Index cutoff = 0; cutoff < cutoffs; ++cutoff) {
        draws[cutoff * protocol.counts.size() + i][repeat].middleRows(index * sources, sources) =
            columns(Eigen::seq(cutoff, columns.rows() - 1, cutoffs), Eigen::indexing::all);
      }
    }
  }
}

double squared_correlation(const Vector& a, const Vector& b) {
  const auto centred = [](const Vector& v) {
    return Vector(v.array() - v.mean()).stableNormalized();
  };
  return std::pow(centred(a).dot(centred(b)), 2);
}

/// With fewer draws, the bias is too large for the jackknife to remove.
constexpr Index kFewestForInterval = 20;

/// A squared correlation, from its values without each draw in turn. The draws' noise biases it, so
/// the interval also reaches around the value less the jackknife's estimate of that bias.
Jackknifed jackknifed(double value, const Vector& without) {
  if (without.size() < 2 || without.hasNaN()) return {{value, {}, {}}};
  const auto others = static_cast<double>(without.size() - 1);
  const double error = std::sqrt(others * (without.array() - without.mean()).square().mean());
  if (without.size() < kFewestForInterval) return {{value, {}, {}}, error};
  const double corrected = value - others * (without.mean() - value);
  const double half = student_quantile(without.size() - 1) * error *
                      (1 + std::abs(skew_allowance(without, without.size())));
  const auto [least, most] = std::minmax(value, corrected);
  return {{value, std::max(least - half, 0.0), std::min(most + half, 1.0)}, error};
}

PairsTable make_table(const std::vector<ClassTask>& tasks, const std::vector<Matrix>& draws) {
  PairsTable table{};
  std::vector<Index> apart;    // the rows of the pairs with no class in common
  std::vector<Index> sharing;  // and of those that give one class the same label
  for (Index row = 0; row < draws[0].rows(); ++row) {
    const ClassPair from = tasks[row % tasks.size()].classes;
    const ClassPair to = tasks[row / tasks.size()].classes;
    if ((from[0] == to[0]) != (from[1] == to[1])) sharing.push_back(row);
    if (std::ranges::find_first_of(from, to) != from.end()) continue;
    apart.push_back(row);
    table.pairs.emplace_back(from, to);
  }
  Matrix total = Matrix::Zero(draws[0].rows(), draws[0].cols());
  for (const Matrix& draw : draws) total += draw;
  const Vector beats = (total.col(0).array() < total.col(1).array()).cast<double>();
  table.beats_scratch = beats(apart).mean();
  table.beats_scratch_sharing = beats(sharing).mean();
  table.means = total(apart, Eigen::indexing::all) / static_cast<double>(draws.size());
  for (Index j = kDistance; j < total.cols(); ++j) {
    const Vector risks = total(apart, 0);
    const Vector bounds = total(apart, j);
    Vector without(draws.size());
    for (Index i = 0; i < without.size(); ++i)
      without(i) = squared_correlation(risks - draws[i](apart, 0), bounds - draws[i](apart, j));
    table.correlations.push_back(jackknifed(squared_correlation(risks, bounds), without));
    table.median_ratios.push_back(median(bounds.cwiseQuotient(risks)));
  }
  return table;
}

}  // namespace

std::vector<std::string> pair_columns(const std::vector<Index>& ranks) {
  std::vector<std::string> names{"risk", "scratch", "distance", "simple"};
  for (const Index k : ranks) {
    for (const char* end : {"", "_g"}) names.push_back("bound_" + std::to_string(k) + end);
  }
  return names;
}

std::vector<PairsTable> compare_pairs(const PairsProtocol& protocol, int threads,
                                      const std::function<void(double)>& progress) {
  const auto classes = static_cast<int>(protocol.classes.size());
  std::vector<Matrix> moments(classes);
  parallel_for(classes, threads, [&](int i) {
    const Matrix centred =
        protocol.classes[i].rowwise() - protocol.classes[i].colwise().mean().eval();
    moments[i] = inner(centred, centred);
  });
  std::vector<ClassTask> tasks;
  for (Index first = 0; first < classes; ++first) {
    for (Index second = first + 1; second < classes; ++second) tasks.push_back({{first, second}});
  }
  const auto count = static_cast<int>(tasks.size());
  parallel_in_rounds(
      count, threads, [&](double share) { progress(share / 2); },
      [&](int i) { tasks[i] = make_task(protocol, moments, tasks[i].classes); });
  const Matrix draw = Matrix::Zero(count * count, pair_columns(protocol.ranks).size());
  PairDraws draws(protocol.cutoffs.size() * protocol.counts.size(),
                  std::vector(protocol.repeats, draw));
  parallel_in_rounds(
      count, threads, [&](double share) { progress((1 + share) / 2); },
      [&](int i) { measure_target(protocol, tasks, i, draws); });

  std::vector<PairsTable> tables;
  for (Index cutoff = 0; cutoff < std::ssize(protocol.cutoffs); ++cutoff) {
    Vector norms(count);
    for (int i = 0; i < count; ++i) norms(i) = tasks[i].teachers[cutoff].norm();
    for (const Index samples : protocol.counts) {
      PairsTable& table = tables.emplace_back(make_table(tasks, draws[tables.size()]));
      table.cutoff = protocol.cutoffs[cutoff];
      table.count = samples;
      table.teacher_norm = median(norms);
    }
  }
  return tables;
}

}  // namespace warmstart::finetune
