// What the paper says about linear regression.
#include <algorithm>
#include <cmath>

#include "host/claims/teachers.hpp"
#include "host/finetune/descent.hpp"
#include "host/runtime/parallel.hpp"

namespace warmstart::claims {

Claim linear_limit(int /*threads*/) {
  Claim claim{"L1, Theorem 4.1",
              "Descent from the source ends at the least-squares fit plus the part of the source "
              "that the inputs miss."};
  Teachers repeated(8, 20, 2);
  repeated.x.bottomRows(3) = repeated.x.topRows(3).eval();
  const std::pair<const char*, Teachers> problems[] = {
      {"wide", {8, 20, 0}}, {"tall", {20, 8, 1}}, {"duplicated", repeated}};
  double worst = 0;
  for (const auto& [name, problem] : problems) {
    const finetune::Sample sample = problem.sample();
    const finetune::Fit fit(sample);
    const auto network = finetune::rank_one_network(problem.source, 1, 0);
    const Vector limit = finetune::flow_limit(fit, problem.source, 1).value();
    const double step = finetune::safe_step(sample, fit.norm(), problem.source, limit, 1, 0);
    const finetune::Descended end =
        finetune::LinearDescents().run(*network, sample, {"descent", 5000, {}}, step, false);
    const double error = (end.predictor - limit).norm();
    claim.figures.push_back(
        {fmt::format("distance to the formula, {} inputs", name), "0", error, 0});
    worst = worse(worst, error);
  }
  claim.verdict = holds_if(worst < kFormulaTolerance);
  return claim;
}

Claim linear_bound(int /*threads*/) {
  double pairs = 0;
  double lemma = 0;
  double theorem = 0;
  for (int i = 0; i < 3000; ++i) {
    const Index dim = 2 + i % 29;
    const Vector variances = finetune::power_spectrum(dim, i % 5);
    const auto sigma = finetune::Covariance::diagonal(variances);
    Teachers problem(1 + i / 29 % (dim - 1), dim, i);
    problem.x *= variances.cwiseSqrt().asDiagonal();
    const finetune::Fit fit(problem.sample());
    const double error = sigma.distance_to(problem.x);
    const double risk =
        sigma.quadratic(finetune::flow_limit(fit, problem.source, 1).value() - problem.target);
    const finetune::RankBounds bounds(sigma, problem.target - problem.source, error, error);
    theorem = worse(theorem, risk / bounds.best.value());
    const Matrix unseen = Matrix::Identity(dim, dim) - fit.basis * fit.basis.transpose();
    for (Index k = 1; k <= dim; ++k, ++pairs) {
      lemma = worse(lemma, std::sqrt(eigenvalues(unseen.topLeftCorner(k, k)).maxCoeff()) *
                               variances(k - 1) / error);
    }
  }
  return {"L2, Lemma 1.4, Theorem 4.2",
          "The inputs miss at most E / lambda_k of the top k directions, and the risk is at most "
          "B_k(E).",
          {{"pairs of a problem and a k", "", pairs, 0},
           {"largest ratio to the lemma's bound", "<= 1", lemma, 0},
           {"largest ratio of the risk to B_k(E)", "<= 1", theorem, 0}},
          holds_if(lemma <= 1 + kFormulaTolerance && theorem <= 1)};
}

Claim covariance_concentrates(int threads) {
  constexpr int kDraws = 1000;
  constexpr double kDelta = 3;
  constexpr Index kDim = 40;
  Claim claim{"L3, Theorem 4.2",
              "E is at most g, with probability 1 - exp(-delta); here delta = 3, d = 40. The "
              "constant c is left open."};
  double needed = 0;
  bool above_one = false;
  for (const double decay : {0, 1, 2}) {
    const Vector variances = finetune::power_spectrum(kDim, decay);
    const auto sigma = finetune::Covariance::diagonal(variances);
    for (const Index count : {10, 100}) {
      std::vector<double> ratios(kDraws);
      parallel_for(kDraws, threads, [&](int i) {
        ratios[i] =
            sigma.distance_to(Teachers(count, kDim, i).x * variances.cwiseSqrt().asDiagonal()) /
            finetune::Concentration{1, kDelta}.g(sigma, count);
      });
      std::ranges::sort(ratios);
      // A quantile's rank is binomial, so the values one deviation away give its error.
      const double beyond = kDraws * std::exp(-kDelta);
      const auto rank = static_cast<int>(kDraws - beyond);
      const auto deviation = static_cast<int>(std::lround(std::sqrt(beyond)));
      claim.figures.push_back({fmt::format("c needed, variances k^-{}, n = {}", decay, count), "",
                               ratios[rank],
                               (ratios[rank + deviation] - ratios[rank - deviation]) / 2});
      needed = worse(needed, ratios[rank]);
      above_one = above_one || clearly_above(claim.figures.back(), {"", "", 1, 0});
    }
  }
  claim.verdict = above_one ? fmt::format("fails for c = 1; these cases need c = {:.1f}", needed)
                            : holds_if(std::isfinite(needed)) + " for c = 1";
  return claim;
}

}  // namespace warmstart::claims
