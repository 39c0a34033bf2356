// What the paper says about wrong means, few points, and training the means too.
#include "host/claims/lab.hpp"
#include "host/models/score/data.hpp"

namespace warmstart::claims {
namespace {

Problem with_model_mean(Problem problem, double mean) {
  problem.model.means(0, 0) = mean;
  return problem;
}

Figure gradient_entry(const std::string& label, const HessianResult& result, Index entry) {
  return {label, "", result.gradient(entry),
          result.gradient_error(entry) + result.gradient_norm.rounding};
}

/// The root mean square subspace error after few-shot training on `count` points, over many draws.
Figure error_from_points(const Lab& lab, Index count) {
  constexpr int kDraws = 48;
  Problem problem = paper(0, Law::kForward);
  problem.model.basis = problem.data.basis = problem.data.basis.normalized();
  problem.loss = {.kind = LossKind::kDenoising, .t_low = kTime, .t_high = kTime};
  RunningMean squares;
  for (int draw = 0; draw < kDraws; ++draw) {
    problem.data.latents = draw_latents(problem.data, count, count * kDraws + draw);
    Descent descent;
    descent.predict_rate = false;
    squares.add(std::pow(lab.descend(problem, descent).history.back().subspace_error.value(), 2));
  }
  const double value = std::sqrt(squares.mean());
  return {fmt::format("error from n = {} points", count), "", value,
          squares.standard_error() / (2 * value)};
}

}  // namespace

Claim wrong_means_move_the_minimum(const Lab& lab) {
  Claim claim{"Lemma 5.3", "With wrong means, V = A is not stationary."};
  bool moves = true;
  for (const double mean : {0.0, 2.0, 3.9, 5.0}) {
    const Figure entry = gradient_entry(fmt::format("gradient entry, mean {}", mean),
                                        lab.exact(with_model_mean(paper(kTruth), mean)), 0);
    moves = moves && std::abs(entry.value) > kClearErrors * entry.error;
    claim.figures.push_back({entry.label, "not 0", entry.value, entry.error});
  }
  claim.verdict = holds_if(moves);
  return claim;
}

Claim error_grows_with_the_means(const Lab& lab) {
  Claim claim{"Theorem 5.4",
              "With the model's mean at 0, |VV' - AA'| at the minimum grows with the true mean."};
  bool grows = true;
  for (const double mean : {1.0, 2.0, 4.0, 8.0}) {
    Problem problem = with_model_mean(paper(kTruth), 0);
    problem.data.means *= mean / kMean;
    const Figure error = lab.error_at_minimum(fmt::format("error, true mean {}", mean), problem);
    grows = grows && clearly_above(error, claim.figures.empty() ? Figure() : claim.figures.back());
    claim.figures.push_back(error);
  }
  const Measured loss = lab.minimize(with_model_mean(paper(kTruth), 0)).loss;
  claim.figures.push_back(
      {"loss there, true mean 4", "", loss.value, loss.standard_error.value() + loss.rounding});
  claim.verdict = holds_if(grows);
  return claim;
}

Claim gradient_is_small_near_zero(const Lab& lab) {
  constexpr double kBound = 1e-5;
  Claim claim{"Theorem 5.5, Example 5.6",
              "At V = 0.1, |dL/dm| is at most 1e-5 for |m| < 0.12, where m is the mean at time t."};
  for (const Law law : {Law::kSubspace, Law::kForward}) {
    Figure largest{law == Law::kForward ? "largest, forward law" : "largest, subspace law",
                   "<= 1e-5"};
    for (int i = 0; i <= 24; ++i) {  // the gradient is odd in m
      Problem problem = with_model_mean(paper(0.1, law), 0.005 * i * std::exp(kTime));
      problem.model.free.means = true;
      const Figure entry = gradient_entry("", lab.exact(problem), 2);
      largest.value = std::max(largest.value, std::abs(entry.value) * std::exp(kTime));
      largest.error = std::max(largest.error, entry.error * std::exp(kTime));
    }
    claim.figures.push_back(largest);
  }
  claim.verdict = holds_if(claim.figures[0].value <= kBound);
  if (claim.figures[0].value <= kBound && claim.figures[1].value > kBound) {
    claim.verdict += " under the subspace law only";
  }
  return claim;
}

Claim error_from_means_and_points(const Lab& lab) {
  Claim claim{"Section 6.1",
              "The error at the minimum is polynomial in the means' error, plus n^(-1/2) for n "
              "target points (here denoising, |A| = 1)."};
  const auto add_series = [&](const char* label, const char* published,
                              const std::vector<double>& x, const auto& measure) {
    std::vector<Figure> values;
    values.reserve(x.size());
    for (const double at : x) values.push_back(measure(at));
    claim.figures.insert(claim.figures.end(), values.begin(), values.end());
    Figure power = fitted_power(label, x, values);
    power.published = published;
    return claim.figures.emplace_back(power);
  };
  const Figure means =
      add_series("power of the means' error", "> 0", {0.001, 0.01, 0.1}, [&](double shift) {
        return lab.error_at_minimum(fmt::format("error from a mean {} off", shift),
                                    with_model_mean(paper(kTruth), kMean + shift));
      });
  const Figure points = add_series("power of n", "-0.5", {8, 32, 128, 512}, [&](double count) {
    return error_from_points(lab, static_cast<Index>(count));
  });
  claim.verdict =
      holds_if(clearly_above(means) && std::abs(points.value + 0.5) < kClearErrors * points.error);
  return claim;
}

Claim joint_descent_stops_short(const Lab& lab) {
  constexpr double kLastPublishedDigit = 1e-5;
  constexpr double kFlatValley = 1e-4;  // the smallest eigenvalue over the largest
  Claim claim{"Appendix C.1",
              "From V = 0.07, few-shot descent reaches 0.12, and descent on V and m together stops "
              "at a local minimum."};
  const TrainResult fewshot = lab.minimize(paper(0.07));
  const double miss = fewshot.history[fewshot.history.size() / 2].subspace_error.value();
  claim.figures.push_back({"few-shot V", "0.11999", fewshot.model.basis(0), miss});

  // Where the path meets the valley depends on the step, so short steps follow the flow.
  Problem problem = paper(0.07);
  problem.model.free.means = true;
  const auto flow = [&](double step_size) {
    Descent descent;
    descent.steps = 5000;
    descent.step_size = step_size;
    descent.means_rate = std::exp(2 * kTime);  // the paper descends on m
    return lab.descend(problem, descent);
  };
  const TrainResult joint = flow(25);
  const TrainResult coarse = flow(50);
  const Figure stop{"joint V", "0.112", joint.model.basis(0),
                    std::abs(joint.model.basis(0) - coarse.model.basis(0))};
  const Figure loss{"joint loss", "", joint.loss.value,
                    std::abs(joint.loss.value - coarse.loss.value)};
  problem.model = joint.model;
  const HessianResult there = lab.exact(problem);
  const double flatness = there.hessian.smallest.value / there.hessian.eigenvalues.back().value;
  claim.figures.insert(
      claim.figures.end(),
      {stop, loss, figure_of("smallest eigenvalue there", there.hessian.smallest)});

  claim.verdict = holds_if(std::abs(fewshot.model.basis(0) - kTruth) < kLastPublishedDigit &&
                           clearly_above({"", "", kTruth, 0}, stop));
  if (std::abs(flatness) < kFlatValley)
    claim.verdict += ", but the stop is in a nearly flat valley, not a second minimum";
  return claim;
}

}  // namespace warmstart::claims
