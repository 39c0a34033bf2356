#include "host/estimate/density.hpp"

#include <algorithm>

#include "host/estimate/batches.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {
namespace {

/// Stands for the weights of a unit vector along the eigenvectors, and matches their first
/// 2 steps - 1 moments.
struct GaussRule {
  Vector nodes;
  Vector weights;
};

GaussRule lanczos_quadrature(const Operator& apply, const Vector& start, Index steps) {
  // The rule survives the loss of orthogonality, so three vectors are enough.
  constexpr double kBreakdown = 1e-6;
  Matrix jacobi = Matrix::Zero(steps, steps);
  Vector previous = Vector::Zero(start.size());
  Vector current = start;
  Index taken = 0;
  for (double beta = 0; taken < steps;) {
    const Vector product = apply(current);
    jacobi(taken, taken) = current.dot(product);
    previous = product - jacobi(taken, taken) * current - beta * previous;
    const double known = std::hypot(jacobi(taken, taken), beta);
    beta = previous.blueNorm();
    if (++taken == steps || beta <= kBreakdown * known) break;
    jacobi(taken, taken - 1) = jacobi(taken - 1, taken) = beta;
    previous /= beta;
    previous.swap(current);
  }
  const Eigenpairs pairs = eigenpairs(jacobi.topLeftCorner(taken, taken));
  return {pairs.values, pairs.vectors.row(0).cwiseAbs2()};
}

}  // namespace

void add_trace_and_density(const DensityTask& task, const SpectrumOptions& options,
                           MatrixFree& extra) {
  const auto dimension = static_cast<double>(task.dimension);
  std::vector<std::pair<double, double>> nodes;
  RunningMean trace;
  Matrix by_batch = Matrix::Zero(1, kBatches);
  for (Index i = 0; i < task.trace_probes; ++i) {
    const Vector start = task.start(i);
    const HessianProduct first = task.by_batch(start);
    trace.add(dimension * start.dot(first.mean));
    by_batch += dimension / static_cast<double>(task.trace_probes) * first.quotients.transpose();
    if (i >= options.probes) continue;
    const GaussRule rule =
        lanczos_quadrature(task.product, start, std::min<Index>(options.steps, task.dimension));
    for (Index k = 0; k < rule.nodes.size(); ++k)
      nodes.emplace_back(rule.nodes(k), rule.weights(k) / static_cast<double>(options.probes));
  }
  std::ranges::sort(nodes);
  extra.nodes.resize(std::ssize(nodes));
  extra.weights.resize(std::ssize(nodes));
  for (Index k = 0; k < std::ssize(nodes); ++k)
    std::tie(extra.nodes(k), extra.weights(k)) = nodes[k];
  extra.trace.value = trace.mean();
  extra.trace.standard_error = std::hypot(trace.standard_error(), standard_errors(by_batch)(0));
}

}  // namespace warmstart
