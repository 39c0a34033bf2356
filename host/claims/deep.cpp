// What the paper says about deep linear networks.
#include <cmath>

#include "host/claims/teachers.hpp"
#include "host/finetune/descent.hpp"

namespace warmstart::claims {
namespace {

using finetune::Fit;
using finetune::kInfiniteDepth;

constexpr Index kLayerWidth = 4;

/// Every entry of every free layer follows the flow for a long time.
struct Flowed {
  Flowed(const std::vector<Matrix>& start, Index frozen, const finetune::Sample& sample,
         double time = 200) {
    const auto network = finetune::layered_network(start, frozen);
    const finetune::Descended end =
        finetune::LinearDescents().run(*network, sample, {"descent", 1, time}, time, true);
    layers = finetune::layers_at(end.parameters, start);
    predictor = end.predictor;
  }

  std::vector<Matrix> layers;
  Vector predictor;
};

std::vector<Matrix> balanced(const Teachers& problem, Index depth) {
  return finetune::balanced_layers(problem.source, depth, kLayerWidth, 0);
}

Teachers in_the_plane(const Eigen::Vector2d& source, const Eigen::Vector2d& target) {
  Teachers problem(1, 2, 0);
  problem.x << 1, 0;
  problem.source = source;
  problem.target = target;
  return problem;
}

double risk_at_depth(const Teachers& problem, double depth) {
  return (finetune::flow_limit(Fit(problem.sample()), problem.source, depth).value() -
          problem.target)
      .squaredNorm();
}

}  // namespace

Claim flow_keeps_balance(int /*threads*/) {
  double imbalance = 0;
  double norms = 0;
  double turn = 0;
  for (const Index depth : {2, 3, 7}) {
    const Teachers problem(3, 8, depth);
    const std::vector<Matrix> start = balanced(problem, depth);
    const Flowed end(start, 0, problem.sample());
    const double norm = std::pow(end.predictor.norm(), 1 / static_cast<double>(depth));
    for (Index j = 0; j < depth; ++j) {
      const Matrix& layer = end.layers[j];
      // Only a matrix of rank one has equal spectral and Frobenius norms.
      norms =
          worse(norms, worse(std::abs(svd(layer).values(0) - norm), std::abs(layer.norm() - norm)));
      if (j > 0)
        imbalance = worse(
            imbalance, (inner(end.layers[j - 1], end.layers[j - 1]) - outer(layer, layer)).norm());
    }
    const Vector right = svd(start[0]).v.col(0);
    turn = worse(turn, (end.layers[0] - end.layers[0] * right * right.transpose()).norm());
  }
  return {"D1, Lemmas 2.1-2.3",
          "Flow keeps balanced layers balanced, of rank one and of equal norm; W_1 keeps its right "
          "singular vector. Depths 2, 3, 7.",
          {{"largest imbalance", "0", imbalance, 0},
           {"largest error in a layer's norm", "0", norms, 0},
           {"part of W_1 off that vector", "0", turn, 0}},
          holds_if(imbalance + norms + turn < kFlowTolerance)};
}

Claim deep_limit(int /*threads*/) {
  Claim claim{"D2, Theorem 5.2",
              "Flow ends at the fit plus the missed part of the source, rescaled by a power of the "
              "norms' ratio."};
  double worst = 0;
  for (const Index depth : {2, 3, 7}) {
    const Teachers problem(3, 8, depth);
    const Vector limit =
        finetune::flow_limit(Fit(problem.sample()), problem.source, static_cast<double>(depth))
            .value();
    const double error =
        (Flowed(balanced(problem, depth), 0, problem.sample()).predictor - limit).norm();
    claim.figures.push_back(
        {fmt::format("distance to the formula, depth {}", depth), "0", error, 0});
    worst = worse(worst, error);
  }
  const Teachers opposed = in_the_plane({1, 0}, {-1, 0});
  const double left =
      (Flowed(finetune::balanced_layers(opposed.source, 2, 1, 0), 0, opposed.sample(), 20)
           .predictor -
       opposed.target)
          .norm();
  claim.figures.push_back({"the same, X = source = -target = (1, 0)", "0", left, 0});
  claim.verdict = holds_if(worst < kFlowTolerance) +
                  (left > kClearDistance ? " if the flow converges; it can stall at zero" : "");
  return claim;
}

Claim depth_removes_scale(int /*threads*/) {
  constexpr double kZeroRisk = 1e-20;
  Teachers scaled(10, 100, 0);
  scaled.target = 5 * scaled.source;
  const double deep = risk_at_depth(scaled, kInfiniteDepth);
  // The source misses the share 4/5 of the target, whose square is 0.64.
  const double formula = 0.64 * Fit(scaled.sample()).unseen(scaled.target).squaredNorm();
  const double shallow = risk_at_depth(scaled, 1) / formula;
  const double opposed = risk_at_depth(in_the_plane({1, 1}, {-1, -1}), kInfiniteDepth);
  return {"D3, Theorem 5.3",
          "If the target is alpha times the source, infinite depth has no risk, and depth one has "
          "some.",
          {{"risk at infinite depth, alpha = 5", "0", deep, 0},
           {"risk at depth one over its formula", "1", shallow, 0},
           {"risk at infinite depth, alpha = -1, d = 2", "0", opposed, 0}},
          holds_if(deep < kZeroRisk && std::abs(shallow - 1) < kFormulaTolerance) +
              (std::sqrt(opposed) > kClearDistance ? " for alpha > 0 only" : "")};
}

Claim depth_bound(int /*threads*/) {
  const Teachers example = in_the_plane({20.0 / 29, 21.0 / 29}, {21.0 / 29, 20.0 / 29});
  const auto bounds_of = [](const Teachers& problem) {
    return finetune::depth_bounds(Fit(problem.sample()), problem.source, problem.target);
  };
  const finetune::DepthBounds bounds = bounds_of(example).value();
  Claim claim{"D4, Theorem 5.4",
              "At infinite depth the risk depends on the teachers' directions alone, within a "
              "bound. Each draw gets the epsilon that it needs, and counts if that is below 1.",
              {{"risk in a worked example, d = 2", "", risk_at_depth(example, kInfiniteDepth), 0},
               {"  the printed bound", "", bounds.printed, 0},
               {"  the bound with its cross term", "", bounds.corrected, 0}}};
  bool printed_fails = claim.figures[0].value > bounds.printed;
  double corrected = claim.figures[0].value / bounds.corrected;
  for (const auto& [count, dim] : {std::pair{1, 2}, {3, 6}, {10, 100}}) {
    RunningMean failures;
    for (int i = 0; i < 4000; ++i) {
      Teachers problem(count, dim, i);
      problem.target = problem.source + (i % 2 == 0 ? 0.2 : 1) * problem.target;
      const auto drawn = bounds_of(problem);
      if (!drawn) continue;
      const double risk = risk_at_depth(problem, kInfiniteDepth);
      failures.add(risk > drawn->printed ? 1 : 0);
      corrected = worse(corrected, risk / drawn->corrected);
    }
    claim.figures.push_back(mean_figure(
        fmt::format("share above the printed, n = {}, d = {}", count, dim), failures, "0"));
    printed_fails = printed_fails || failures.mean() > 0;
  }
  claim.figures.push_back({"largest ratio to the corrected bound", "", corrected, 0});
  claim.verdict = printed_fails
                      ? "fails as proved; with the cross term it " + holds_if(corrected <= 1)
                      : holds_if(corrected <= 1);
  return claim;
}

Claim frozen_layers_keep_the_direction(int /*threads*/) {
  constexpr double kDirectionTolerance = 1e-10;
  const Teachers problem(3, 4, 0);
  const auto off_source = [&](const Vector& v) {
    return (v - problem.source.dot(v) * problem.source).norm();
  };
  Teachers near = problem;
  near.target = problem.source + 0.5 * problem.target;
  double worst = 0;
  for (const Index frozen : {1, 2})
    worst = worse(worst, off_source(Flowed(balanced(near, 3), frozen, near.sample()).predictor));
  // The same product from a first layer of full rank.
  const std::vector<Matrix> unbalanced{Matrix::Identity(4, 4), problem.source};
  const double escaped = off_source(Flowed(unbalanced, 1, near.sample()).predictor);
  return {"D5, Theorem 5.5",
          "With its first layers frozen, a network can only rescale the source.",
          {{"part off the source, balanced layers", "0", worst, 0},
           {"the same, W_1 = I", "", escaped, 0}},
          holds_if(worst < kDirectionTolerance) +
              (escaped > kClearDistance ? " if the layers are balanced" : "")};
}

}  // namespace warmstart::claims
