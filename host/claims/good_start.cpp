// What the paper says about the few-shot loss when the means are right.
#include <numbers>

#include "host/claims/lab.hpp"

namespace warmstart::claims {
namespace {

const char* law_name(Law law) { return law == Law::kForward ? "forward" : "subspace"; }

/// Eq. 26 for V at A, which gives the least constant and so the largest radius.
Figure cross_constant(const Problem& problem) {
  const double t = problem.loss.t_low;
  const double c = 1 / std::expm1(2 * t);
  const double length = problem.data.basis.norm();
  const Matrix means = std::exp(-t) * problem.data.means;
  const double longest = means.cwiseAbs().maxCoeff();
  const double lipschitz = std::pow((means.maxCoeff() - means.minCoeff()) / 2, 2);
  return expectation("", problem, [&](const Eigen::Vector2d& x) {
    const double r = x.norm();
    return ((2 * c + longest * longest) * r + longest * length * r * r) *
           (longest + (2 * c + lipschitz) * length * r);
  });
}

/// The least radius over directions in the plane.
Figure least_radius(const Lab& lab, const Problem& problem, const std::string& label) {
  constexpr int kDirections = 24;
  constexpr double kTolerance = 1e-3;
  Radius least{1, 1};
  for (int i = 0; i < kDirections; ++i) {
    const double angle = 2 * std::numbers::pi * (i + 3) / kDirections;
    const Radius radius = lab.radius(problem, Vector{{std::cos(angle), std::sin(angle)}},
                                     {*least.high, 8, kTolerance});
    if (radius.high && radius.low < least.low) least = radius;
  }
  return figure_of(label, {(least.low + *least.high) / 2, least.low, least.high});
}

}  // namespace

Claim squared_and_cross_terms(const Lab& lab) {
  Claim claim{"Lemmas 6.1, 6.2",
              "The squared term N is at least alpha I (Eq. 13), with alpha > 0; the cross term M "
              "vanishes as V nears A."};
  bool bounded = true;
  for (const Law law : {Law::kSubspace, Law::kForward}) {
    for (const double v : {kTruth, 0.5}) {
      const std::string where = fmt::format("V = {}, {}", v, law_name(law));
      const Figure alpha = mean_least_eigenvalue("alpha, " + where, paper(v, law));
      const Figure least = figure_of("least of N, " + where,
                                     lab.exact(paper(v, law), true).squared->smallest, ">= alpha");
      bounded = bounded && clearly_above(alpha) && !clearly_above(alpha, least);
      claim.figures.insert(claim.figures.end(), {alpha, least});
    }
  }
  const std::vector<double> gaps{1e-2, 1e-3, 1e-4};
  std::vector<Figure> norms;
  for (const double gap : gaps) {
    const Curvature cross = lab.exact(paper(kTruth + gap), true).cross.value();
    norms.push_back(figure_of(fmt::format("|M| at V = A + {}", gap), cross.smallest));
    norms.back().value = std::max(-cross.smallest.value, cross.eigenvalues.back().value);
  }
  claim.figures.insert(claim.figures.end(), norms.begin(), norms.end());
  claim.figures.push_back(fitted_power("power of the gap in |M|", gaps, norms));
  claim.verdict = holds_if(bounded && clearly_above(claim.figures.back()));
  return claim;
}

Claim convex_segment(const Lab& lab) {
  Claim claim{"Example 6.4", "The few-shot loss is convex for V from 0.1 to 0.5."};
  constexpr double kEdgeTolerance = 1e-5;
  bool convex = true;
  for (const Law law : {Law::kSubspace, Law::kForward}) {
    const Problem problem = paper(kTruth, law);
    const Radius down = lab.radius(problem, -Vector::Ones(2), {kTruth, 24, kEdgeTolerance});
    const Radius up = lab.radius(problem, Vector::Ones(2), {1 - kTruth, 88, kEdgeTolerance});
    const Interval edge{kTruth - down.low, kTruth - down.high.value_or(down.low),
                        kTruth - down.low};
    claim.figures.push_back(figure_of(fmt::format("convex from, {}", law_name(law)), edge, "0.1"));
    claim.figures.push_back(
        {fmt::format("convex to (tried to 1), {}", law_name(law)), "0.5", kTruth + up.low, 0});
    convex = convex && lab.exact(problem).hessian.verdict == Verdict::kConvex &&
             edge.value <= 0.1 && kTruth + up.low >= 0.5;
  }
  claim.verdict = holds_if(convex);
  return claim;
}

Claim linear_convergence(const Lab& lab) {
  constexpr double kGoal = 1e-6;
  constexpr double kRatioError = 1e-6;  // relative, of the error over its bound
  Claim claim{"Theorem 6.5",
              "Descent converges linearly: |VV' - AA'| <= ((k - 1)/(k + 1))^n (2a + delta) |v - a| "
              "after n steps, k being the condition number."};
  bool converges = true;
  bool printed = true;
  for (const double start : {0.1, 0.5}) {
    double least = INFINITY;
    double most = 0;
    for (int i = 0; i <= 38; ++i) {
      const Curvature at = lab.exact(paper(std::lerp(start, kTruth, i / 38.0))).hessian;
      least = std::min(least, at.smallest.value);
      most = std::max(most, at.eigenvalues.back().value);
    }
    Descent descent;
    descent.steps = 400;
    descent.step_size = 2 / (least + most);
    descent.tolerance = 0;
    const std::vector<HistoryRow> history = lab.descend(paper(start), descent).history;

    const double gap = std::abs(start - kTruth);
    double worst = 0;
    std::size_t step = 0;
    // The error is 2 |v^2 - a^2|, so this is its value where |v - a| reaches the goal.
    const double last_error = 4 * kTruth * kGoal;
    for (; step < history.size() && history[step].subspace_error.value() > last_error; ++step) {
      const double bound =
          std::pow((most - least) / (most + least), step) * (2 * kTruth + gap) * gap;
      worst = std::max(worst, history[step].subspace_error.value() / bound);
    }
    claim.figures.push_back(
        {fmt::format("steps to |v - a| = 1e-6 from {}", start), "", static_cast<double>(step), 0});
    claim.figures.push_back(
        {fmt::format("worst error / bound from {}", start), "<= 1", worst, kRatioError * worst});
    converges = converges && step < history.size() && worst <= 2 * (1 + kRatioError);
    printed = printed && within(claim.figures.back(), 1);
  }
  claim.verdict = holds_if(converges && printed);
  if (converges && !printed)
    claim.verdict += " as printed; descent converges linearly, and the bound lacks a factor 2";
  return claim;
}

Claim curvature_fades_with_time(const Lab& lab) {
  Claim claim{"Remark 6.6", "The curvature at the minimum vanishes as t grows."};
  bool falls = true;
  std::vector<double> decays;
  for (const double t : {1.0, 2.0, 3.0, 4.0, 6.0}) {
    Problem problem = paper(kTruth);
    problem.loss.t_low = problem.loss.t_high = t;
    const Figure least = figure_of(fmt::format("smallest eigenvalue, t = {}", t),
                                   lab.exact(problem).hessian.smallest);
    falls = falls && (claim.figures.empty() || clearly_above(claim.figures.back(), least));
    claim.figures.push_back(least);
    decays.push_back(std::exp(-t));
  }
  claim.figures.push_back(fitted_power("power of exp(-t), last two",
                                       {decays.end() - 2, decays.end()},
                                       {claim.figures.end() - 2, claim.figures.end()}));
  claim.verdict = holds_if(falls && clearly_above(claim.figures.back()));
  return claim;
}

Claim convex_radius_for_many_modes(const Lab& lab) {
  Claim claim{"Theorem G.3",
              "With K modes, the loss is convex within lambda_sq / C_cross of A (Eqs. 26, 27)."};
  Problem three = paper(0, Law::kForward);
  three.data.means = Matrix{{3}, {0}, {-2}};
  three.data.basis.normalize();
  three.model = {three.data.basis, three.data.means, {}};
  three.loss.t_low = three.loss.t_high = 0.5;

  bool inside = true;
  double slack = INFINITY;
  for (const Problem& problem : {paper(kTruth), three}) {
    const std::string where =
        problem.model.symmetric ? "the paper's example" : "K = 3, |A| = 1, t = 0.5";
    const Figure squared = mean_least_eigenvalue("", problem);
    const Figure cross = cross_constant(problem);
    const double bound = squared.value / cross.value;
    const Figure promised{"bound, " + where, "", bound,
                          bound * (squared.error / squared.value + cross.error / cross.value)};
    Figure found = least_radius(lab, problem, "radius, " + where);
    found.published = ">= bound";
    inside = inside && !clearly_above(promised, found);
    slack = std::min(slack, found.value / bound);
    claim.figures.insert(claim.figures.end(), {promised, found});
  }
  claim.verdict = holds_if(inside);
  if (inside)
    claim.verdict += fmt::format("; the true radius is {:.2g} times the bound or more", slack);
  return claim;
}

}  // namespace warmstart::claims
