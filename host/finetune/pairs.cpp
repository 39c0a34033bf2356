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
  Eigen::RowVectorXd mean;
  Covariance covariance;
  std::vector<Vector> teachers;  // by cutoff
};

ClassTask make_task(const PairsProtocol& protocol, const std::vector<Matrix>& moments,
                    ClassPair pair) {
  const Matrix& plus = protocol.classes[pair[0]];
  const Matrix& minus = protocol.classes[pair[1]];
  const auto total = static_cast<double>(plus.rows() + minus.rows());
  const Eigen::RowVectorXd plus_sum = plus.colwise().sum();
  const Eigen::RowVectorXd minus_sum = minus.colwise().sum();
  const Eigen::RowVectorXd mean = (plus_sum + minus_sum) / total;
  // Each class's moments are about its own mean, so that nothing large cancels.
  const Eigen::RowVectorXd gap = plus.colwise().mean() - minus.colwise().mean();
  const double balance = static_cast<double>(plus.rows() * minus.rows()) / (total * total);
  ClassTask task{pair,
                 mean,
                 Covariance::of_matrix((moments[pair[0]] + moments[pair[1]]) / total +
                                       balance * gap.transpose() * gap),
                 {}};
  for (const double cutoff : protocol.cutoffs) {
    task.teachers.push_back(fitted_teacher(task.covariance, 2 * balance * gap.transpose(), cutoff));
  }
  return task;
}

/// For one target, count and draw: the columns of pair_columns(), a row for each of `differences`.
/// Those, `target` and `z` (the inputs, one a column) are in the target's eigenbasis. `sigma` is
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

/// By count, then by draw. Row source * cutoffs + cutoff belongs to that source.
std::vector<Matrix> measure_target(const PairsProtocol& protocol,
                                   const std::vector<ClassTask>& tasks, Index index) {
  const ClassTask& task = tasks[index];
  const Index cutoffs = std::ssize(protocol.cutoffs);
  Matrix teachers(task.mean.size(), std::ssize(tasks) * cutoffs);
  for (Index j = 0; j < teachers.cols(); ++j)
    teachers.col(j) = tasks[j / cutoffs].teachers[j % cutoffs];
  teachers = task.covariance.to_eigenbasis(teachers);
  const Matrix targets = teachers.middleCols(index * cutoffs, cutoffs);
  const Matrix differences = targets.replicate(1, std::ssize(tasks)) - teachers;
  const Covariance sigma = Covariance::diagonal(task.covariance.values());

  const Matrix& plus = protocol.classes[task.classes[0]];
  const Matrix& minus = protocol.classes[task.classes[1]];
  const Index most = std::ranges::max(protocol.counts);
  std::vector<Matrix> measured(protocol.counts.size() * protocol.repeats);
  for (Index repeat = 0; repeat < protocol.repeats; ++repeat) {
    const Draw draw{protocol.seed, static_cast<std::uint64_t>(repeat * std::ssize(tasks) + index)};
    const std::vector<Index> chosen = random_rows(plus.rows() + minus.rows(), most, draw);
    Matrix z(task.mean.size(), most);
    for (Index i = 0; i < most; ++i) {
      z.col(i) =
          (chosen[i] < plus.rows() ? plus.row(chosen[i]) : minus.row(chosen[i] - plus.rows())) -
          task.mean;
    }
    z = task.covariance.to_eigenbasis(z);
    for (Index i = 0; i < std::ssize(protocol.counts); ++i) {
      measured[i * protocol.repeats + repeat] =
          measure_draw(protocol, sigma, plus.rows() + minus.rows(), z.leftCols(protocol.counts[i]),
                       differences, targets);
    }
  }
  return measured;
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
  if (without.size() < 2) return {value, NAN, NAN, NAN};
  const auto others = static_cast<double>(without.size() - 1);
  const double error = std::sqrt(others * (without.array() - without.mean()).square().mean());
  if (without.size() < kFewestForInterval) return {value, error, NAN, NAN};
  const double corrected = value - others * (without.mean() - value);
  const double half = student_quantile(without.size() - 1) * error *
                      (1 + std::abs(skew_allowance(without, without.size())));
  return {value, error, std::max(std::min(value, corrected) - half, 0.0),
          std::min(std::max(value, corrected) + half, 1.0)};
}

/// `draws` holds a row for each pair of the table.
void summarize(const std::vector<Matrix>& draws, PairsTable& table) {
  const auto count = static_cast<double>(draws.size());
  Matrix total = Matrix::Zero(draws[0].rows(), draws[0].cols());
  for (const Matrix& draw : draws) total += draw;
  table.means = total / count;
  for (Index j = kDistance; j < total.cols(); ++j) {
    Vector without(draws.size());
    for (Index i = 0; i < without.size(); ++i) {
      without(i) =
          squared_correlation(total.col(0) - draws[i].col(0), total.col(j) - draws[i].col(j));
    }
    table.correlations.push_back(
        jackknifed(squared_correlation(total.col(0), total.col(j)), without));
    table.median_ratios.push_back(median(total.col(j).cwiseQuotient(total.col(0))));
  }
  table.beats_scratch = (total.col(0).array() < total.col(1).array()).cast<double>().mean();
}

PairsTable make_table(const PairsProtocol& protocol, const std::vector<ClassTask>& tasks,
                      const std::vector<std::vector<Matrix>>& measured, Index cutoff, Index count) {
  PairsTable table{};
  table.cutoff = protocol.cutoffs[cutoff];
  table.count = protocol.counts[count];
  std::vector<std::array<Index, 2>> places;  // the target, and the row of its matrices
  std::vector<double> sharing;
  Vector norms(tasks.size());
  for (Index target = 0; target < std::ssize(tasks); ++target) {
    norms(target) = tasks[target].teachers[cutoff].norm();
    for (Index source = 0; source < std::ssize(tasks); ++source) {
      const ClassPair from = tasks[source].classes;
      const ClassPair to = tasks[target].classes;
      const Index row = source * std::ssize(protocol.cutoffs) + cutoff;
      if ((from[0] == to[0]) != (from[1] == to[1])) {
        double gain = 0;
        for (Index repeat = 0; repeat < protocol.repeats; ++repeat) {
          const Matrix& draw = measured[target][count * protocol.repeats + repeat];
          gain += draw(row, 1) - draw(row, 0);
        }
        sharing.push_back(gain > 0 ? 1 : 0);
      } else if (source != target && from[0] != to[1] && from[1] != to[0]) {
        places.push_back({target, row});
        table.pairs.emplace_back(from, to);
      }
    }
  }
  std::vector<Matrix> draws(protocol.repeats, Matrix(places.size(), measured[0][0].cols()));
  for (Index repeat = 0; repeat < protocol.repeats; ++repeat) {
    for (Index i = 0; i < std::ssize(places); ++i) {
      draws[repeat].row(i) =
          measured[places[i][0]][count * protocol.repeats + repeat].row(places[i][1]);
    }
  }
  summarize(draws, table);
  table.beats_scratch_sharing = Vector::Map(sharing.data(), std::ssize(sharing)).mean();
  table.teacher_norm = median(norms);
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
    for (Index second = first + 1; second < classes; ++second)
      tasks.push_back({{first, second}, {}, {}, {}});
  }
  const auto count = static_cast<int>(tasks.size());
  parallel_in_rounds(
      count, threads, [&](double share) { progress(share / 2); },
      [&](int i) { tasks[i] = make_task(protocol, moments, tasks[i].classes); });
  std::vector<std::vector<Matrix>> measured(count);
  parallel_in_rounds(
      count, threads, [&](double share) { progress((1 + share) / 2); },
      [&](int i) { measured[i] = measure_target(protocol, tasks, i); });

  std::vector<PairsTable> tables;
  for (Index cutoff = 0; cutoff < std::ssize(protocol.cutoffs); ++cutoff) {
    for (Index i = 0; i < std::ssize(protocol.counts); ++i) {
      tables.push_back(make_table(protocol, tasks, measured, cutoff, i));
    }
  }
  return tables;
}

}  // namespace warmstart::finetune
