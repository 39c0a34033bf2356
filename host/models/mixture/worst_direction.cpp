#include "host/models/mixture/worst_direction.hpp"

#include "host/estimate/lanczos.hpp"
#include "host/estimate/options.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/family.hpp"
#include "host/models/mixture/objective.hpp"

namespace warmstart {
namespace {

constexpr int kRounds = 2;
constexpr int kTurns = 4;  // in a round
constexpr double kEigenvectorResidual = 1e-6;
constexpr Index kEigenvectorProducts = 200;

/// The gradient of v'Hv, from a second difference of gradients on the same samples.
Vector curvature_gradient(const Workers& workers, const Problem& problem,
                          const EstimateOptions& estimate, const Vector& v) {
  const Model& model = problem.model;
  constexpr double kDifferenceStep = 1e-3;
  const double length = kDifferenceStep * std::max(model.basis.norm(), 1e-2);
  const Model ahead = displaced(model, length * v);
  const Model behind = displaced(model, -length * v);
  const bool moves = model.free.basis;
  const Matrix reach =
      moves ? beside(model.basis, unflatten(v.data(), model.basis.rows(), model.basis.cols()))
            : model.basis;
  MixtureObjective objective = objective_within(reach, workers, problem, estimate);
  objective.choose_estimator(objective.point_of(model), Use::kOneFunction);
  const auto gradient = [&](const Model& at) {
    return objective
        .evaluate(objective.point_of(at), {.seed = estimate.seed, .count = estimate.samples})
        .gradient;
  };
  return lift(moves ? objective.span() : Matrix(), model.basis.cols(),
              gradient(ahead) + gradient(behind) - 2 * gradient(model));
}

}  // namespace

bool sooner(const Radius& a, const Radius& b) {
  return std::pair(a.high.value_or(INFINITY), a.low) < std::pair(b.high.value_or(INFINITY), b.low);
}

WorstDirection find_worst_direction(const Workers& workers, const Problem& problem,
                                    const EstimateOptions& estimate, int threads,
                                    const HessianResult& centre, const RadiusSearch& search,
                                    const HessianAt& hessian_at, WorstDirection best) {
  EstimateOptions fine = with_count(estimate);
  fine.precision = Precision::kDouble;
  if (fine.method == Method::kMatrixFree) fine.method = Method::kAuto;
  // The eigenvector at the low end of side * H, without the directions that verdicts leave out.
  const auto eigenvector = [&](const Problem& here, HessianResult result, double side) -> Vector {
    const Matrix excluded = fixed_directions(SampledProblem(here, Matrix()));
    const HessianTimes product = mixture_family().product(
        std::make_shared<HessianResult>(std::move(result)), here, fine, threads);
    return both_ends(product, excluded, side, kEigenvectorResidual, kEigenvectorProducts)
        .vectors.col(side > 0 ? 0 : 1);
  };

  const Verdict start = verdict_without_symmetry(centre);
  const double sign = start == Verdict::kConvex ? 1 : -1;
  const auto edge = [&] { return best.radius.high.value_or(search.reach); };
  const auto follow = [&](const Vector& direction) {
    // Nothing past the nearest change so far can matter.
    const RadiusSearch nearer{edge(), search.steps, search.tolerance};
    const Radius radius = find_radius(start, nearer, [&](double distance) {
      return verdict_without_symmetry(hessian_at(displaced(problem.model, distance * direction)));
    });
    const bool better = sooner(radius, best.radius);
    if (better) best = {direction, radius};
    return better;
  };

  // Keeps the direction that has come nearest to the other verdict at the distance edge().
  double margin = INFINITY;
  Vector leader;
  const auto judge = [&](const Vector& direction) {
    HessianResult result = hessian_at(displaced(problem.model, edge() * direction));
    if (const double value = sign * smallest_without_symmetry(result).value; value < margin) {
      margin = value;
      leader = direction;
    }
    return result;
  };

  const Vector stiffest = eigenvector(problem, centre, -1);
  Vector own = parameters_of(problem.model);
  if (problem.model.free.basis) own.tail(own.size() - problem.model.basis.size()).setZero();
  for (const Vector& direction : {stiffest, own.normalized()}) {
    if (direction.norm() == 0) continue;
    judge(direction);
    judge(-direction);
  }
  follow(leader);

  for (int round = 0; round < kRounds; ++round) {
    margin = INFINITY;
    Vector direction = best.direction;
    for (int turn = 0; turn < kTurns; ++turn) {
      const Problem there{problem.data, displaced(problem.model, edge() * direction), problem.loss};
      const Vector lowest = eigenvector(there, judge(direction), 1);
      const Vector turned = -sign * curvature_gradient(workers, there, fine, lowest);
      if (!turned.allFinite() || turned.norm() == 0) break;
      direction = turned.normalized();
    }
    judge(direction);
    if (!follow(leader)) break;
  }
  return best;
}

}  // namespace warmstart
