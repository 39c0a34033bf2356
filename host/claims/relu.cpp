// What the paper says about two-layer ReLU networks: d = 10, n = 20, inputs on the sphere.
#include <cmath>
#include <numbers>

#include "host/claims/teachers.hpp"
#include "host/finetune/relu_run.hpp"

namespace warmstart::claims {
namespace {

constexpr Index kInputDim = 10;
constexpr Index kInputCount = 20;
constexpr int kTrials = 8;
constexpr double kSmallGap = 0.01;  // to a forecast or to a sharp constant
const std::vector<double> kWidths{250, 1000, 4000, 16000};

struct Setup {
  Index width = 4000;
  double init_scale = 1;
  Index pretraining = 0;  // samples; 0 starts from the random weights
  double distance = 0.5;  // from the unit target to the source
};

Matrix on_sphere(Index count, std::uint64_t index, kernels::Purpose purpose) {
  return random_normal(count, kInputDim, index, purpose).rowwise().normalized();
}

/// One draw of the inputs, the teachers and the weights, ready for fine-tuning.
struct Trial {
  Trial(const Setup& setup, std::uint64_t index, int threads)
      : seed(index),
        teachers(kInputCount, kInputDim, index),
        sample{teachers.x.rowwise().normalized(), {}},
        kernel(sample.x, threads),
        backend(kernels::make_cpu_backend(threads)) {
    sample.y = sample.x * teachers.target;
    finetune::Neurons neurons =
        finetune::random_neurons(setup.width, kInputDim, setup.init_scale, index, 0, threads);
    if (setup.pretraining > 0) {
      finetune::Sample first{on_sphere(setup.pretraining, index, kernels::Purpose::kPretraining),
                             {}};
      first.y = first.x * (teachers.target - setup.distance * teachers.source);
      finetune::Relu before(*backend, neurons, first, false);
      finetune::ReluDescent(before, first, {"pretrain", 1000, {}}).run_to(1000);
      before.add_moves(neurons.weights);
    }
    network = std::make_unique<finetune::Relu>(*backend, neurons, sample, false);
    descent = std::make_unique<finetune::ReluDescent>(
        *network, sample, finetune::Schedule{"descent", 0, {}}, &kernel);
  }

  [[nodiscard]] double risk() const {
    const Matrix x = on_sphere(4096, seed, kernels::Purpose::kHeldOut);
    return finetune::bounded_loss(network->predict(x) - x * teachers.target).mean();
  }

  std::uint64_t seed;
  Teachers teachers;
  finetune::Sample sample;
  finetune::Kernel kernel;
  std::unique_ptr<kernels::Backend> backend;
  std::unique_ptr<finetune::Relu> network;
  std::unique_ptr<finetune::ReluDescent> descent;
};

using Measure = std::function<double(const Trial&)>;

Figure over_trials(const std::string& label, const Setup& setup, int threads,
                   const Measure& measure) {
  RunningMean mean;
  for (int i = 0; i < kTrials; ++i) mean.add(measure(Trial(setup, i, threads)));
  return mean_figure(label, mean);
}

/// A figure for each width, and then the power of the width that they follow.
std::vector<Figure> over_widths(const std::string& label, int threads, const Measure& measure) {
  std::vector<Figure> figures;
  figures.reserve(kWidths.size() + 1);
  for (const double width : kWidths) {
    figures.push_back(over_trials(fmt::format("{}, m = {}", label, width),
                                  {static_cast<Index>(width)}, threads, measure));
  }
  figures.push_back(fitted_power("power of m", kWidths, figures));
  return figures;
}

}  // namespace

Claim relu_converges(int threads) {
  double residual = 0;
  double movement = 0;
  for (int i = 0; i < kTrials; ++i) {
    const Trial trial({4000, 1, 40}, i, threads);
    finetune::ReluDescent& descent = *trial.descent;
    descent.run_to(200, [&](double left) {
      const double bound =
          descent.forecast.residual_bound(descent.step_size, static_cast<double>(descent.step));
      residual = worse(residual, std::pow(left / bound, 2));
    });
    movement =
        worse(movement, trial.network->movement().largest / descent.forecast.move_bound(4000));
  }
  return {
      "R1, Theorem 3.10",
      "The squared residual falls by 1 - eta mu_0 / 2 a step, and no neuron moves far; m = 4000.",
      {{"largest ratio of the residual to its bound", "<= 1", residual, 0},
       {"largest ratio of a move to its bound", "<= 1", movement, 0}},
      residual <= 1 && movement <= 1
          ? fmt::format("holds; the bound on a move is {:.0f} times too large", 1 / movement)
          : "fails"};
}

Claim kernel_nears_its_limit(int threads) {
  std::vector<Figure> figures = over_widths("|H(t) - H-infinity|", threads, [](const Trial& trial) {
    trial.descent->run_to(300);
    return trial.kernel.distance_to(trial.network->kernel());
  });
  figures.back().published = "-0.5";
  const bool sound = within(figures.back(), -0.5);
  return {"R2, Corollary 3.14", "After training, H(t) is within O(m^-1/2) of H-infinity.", figures,
          holds_if(sound)};
}

Claim spectrum_predicts_the_residual(int threads) {
  const std::vector<Figure> figures =
      over_widths("largest gap over the start", threads, [](const Trial& trial) {
        double gap = 0;
        finetune::ReluDescent& descent = *trial.descent;
        descent.run_to(300, [&](double left) {
          const auto step = static_cast<double>(descent.step);
          gap = worse(gap, std::abs(left - descent.forecast.residual(descent.step_size, step)));
        });
        return gap / descent.start;
      });
  return {
      "R3, Theorem 3.15",
      "The residual follows the spectrum of H-infinity, up to a gap that vanishes with the width.",
      figures,
      holds_if(clearly_above({}, figures.back()) && figures[kWidths.size() - 1].value < kSmallGap)};
}

Claim movement_is_the_complexity(int threads) {
  const Figure ratio =
      over_trials("movement over C, m = 16000", {16000}, threads, [](const Trial& trial) {
        trial.descent->run_to(1000);
        return trial.network->movement().total / trial.descent->forecast.complexity;
      });
  return {"R4, Lemma 3.16",
          "All weights together move by at most C, up to a term that vanishes with the width.",
          {{ratio.label, "<= 1", ratio.value, ratio.error}},
          holds_if(within(ratio, 1)) +
              (std::abs(ratio.value - 1) <= 3 * ratio.error ? ", and is tight" : "")};
}

Claim relu_risk_bound(int threads) {
  const Figure ratio = over_trials("2 C / sqrt(n) over the held-out risk", {2000, 0.1, 200},
                                   threads, [](const Trial& trial) {
                                     trial.descent->run_to(1000);
                                     return trial.descent->forecast.risk_bound() / trial.risk();
                                   });
  return {"R5, Theorem 6.1",
          "The risk under a bounded loss is at most 2 C / sqrt(n), plus a term that needs no "
          "training; kappa = 0.1.",
          {{ratio.label, ">= 1", ratio.value, ratio.error}},
          within({"", "", 1, ratio.error}, ratio.value)
              ? fmt::format("holds, {:.1f} times too large", ratio.value)
              : "fails for its first term alone"};
}

Claim linear_residuals_are_simple(int /*threads*/) {
  double largest = 0;
  for (int i = 0; i < 1500; ++i) {
    const Teachers problem(1 + i % 60, 2 + i % 11, i);
    const Matrix x = problem.x.rowwise().normalized();
    const finetune::Sample sample{x, x * problem.target};
    largest = worse(largest, finetune::Kernel(x, 1).forecast(sample.y).complexity /
                                 finetune::Fit(sample).predictor.norm());
  }
  return {"R6, Corollary 6.2",
          "If the residual is X Delta, then C is at most 3 |Delta|.",
          {{"largest C / |Delta|, Delta in X's span", "<= 3", largest, 0}},
          holds_if(largest <= 3) +
              (std::abs(largest - 2) < kSmallGap ? "; the sharp constant is 2" : "")};
}

Claim pretraining_leaves_a_linear_residual(int threads) {
  Claim claim{"R7, Corollary 6.2",
              "Its premise: pretraining leaves the residual X Delta, so that C is at most 3 "
              "|Delta|; here |Delta| = 0.5."};
  for (const Setup& setup : {Setup{2000, 1, 40}, Setup{2000, 0.1, 200}}) {
    claim.figures.push_back(over_trials(
        fmt::format("C / |Delta|, {} samples, kappa = {}", setup.pretraining, setup.init_scale),
        setup, threads,
        [&](const Trial& trial) { return trial.descent->forecast.complexity / setup.distance; }));
    claim.figures.back().published = "<= 3";
  }
  claim.verdict = holds_if(within(claim.figures[1], 3)) +
                  (within(claim.figures[0], 3) ? "" : " only after good pretraining");
  return claim;
}

Claim crossover(int threads) {
  constexpr int kDraws = 32;
  constexpr double kNear = 1 / std::numbers::sqrt2;
  constexpr double kFar = 1.3;
  const auto risk = [&](Index pretraining, double distance, int index) {
    const Trial trial({2000, 0.1, pretraining, distance}, index, threads);
    trial.descent->run_to(500);
    return trial.risk();
  };
  // The risk is nearly linear in the distance, so two of them locate the crossing.
  Eigen::ArrayXd near(kDraws);
  Eigen::ArrayXd far(kDraws);
  RunningMean gain;
  for (int i = 0; i < kDraws; ++i) {
    const double scratch = risk(0, 0, i);
    near(i) = scratch - risk(200, kNear, i);
    far(i) = scratch - risk(200, kFar, i);
    gain.add(near(i));
  }
  const double slope = (near - far).mean();
  const double share = near.mean() / slope;
  RunningMean influence;
  for (int i = 0; i < kDraws; ++i) influence.add(((1 - share) * near(i) + share * far(i)) / slope);
  const Figure crossing{"|Delta| / |target| at equal risk", "0.707", kNear + share * (kFar - kNear),
                        influence.standard_error() * (kFar - kNear)};
  return {"R8, Corollary 3.19",
          "Comparing the bounds, fine-tuning beats training from scratch while |Delta| < |target| "
          "/ sqrt(2).",
          {mean_figure("gain over scratch at that distance", gain, "0"), crossing},
          clearly_above(crossing, {"", "", kNear, 0})
              ? fmt::format("fails as a threshold; fine-tuning wins up to {:.2f}", crossing.value)
              : holds_if(std::abs(crossing.value - kNear) <= 3 * crossing.error)};
}

}  // namespace warmstart::claims
