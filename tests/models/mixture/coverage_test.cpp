// How often intervals hold the truth on hard problems, counted over all runs. A long count also
// takes longer runs, and prints its table.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <numbers>

#include "host/estimate/bracket.hpp"
#include "host/models/mixture/estimator/tilt.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "warmstart/train.hpp"

namespace warmstart::test {
namespace {

struct Hard {
  std::string name;
  Settings settings;
  bool costly = false;  // a quick count skips it, and a long one leaves out the run's own count

  [[nodiscard]] Problem problem() const {
    Config config =
        with_settings(with_settings({}, {"data.dim=6", "model.basis.noise=0.3"}), settings);
    return load_hessian_experiment(config, 1).problem;
  }
  friend std::ostream& operator<<(std::ostream& out, const Hard& hard) { return out << hard.name; }
};

std::vector<Hard> hard_problems() {
  const std::string pair = "data.means=[[2], [-2]]";
  const std::string free = "model.free=all";
  return {
      {"NoiseWeighting", {pair, "loss.t=[0.001, 5]", "loss.weighting=noise"}},
      {"VWeighting", {pair, "loss.t=[0.001, 10]", "loss.weighting=v"}},
      {"EarlyTimes", {pair, "loss.t=[1e-4, 3]"}},
      {"ARareMode", {"data.means=[[2], [-2], [60]]", "data.weights=[1, 1, 2e-4]"}},
      {"DistantModes", {"data.means=[[5], [-5]]", "loss.t=0.35"}},
      {"DistantFreeMeans", {"data.means=[[4], [-4]]", free, "loss.t=0.05"}},
      {"AFarModeBesideANearPair", {"data.means=[[10.5], [1], [-2.2]]", free, "loss.t=0.1"}},
      {"AFreeMeanFarFromTheData",
       {"data.means=[[0]]", "model.means=[[0], [10]]", free, "loss.t=0.1"}},
      {"SwitchesAtTheLatestTimes",
       {"data.dim=2", "data.means=[[-3.6], [-28.7]]", "data.weights=[1, 0.01]", "data.count=8",
        "model.basis.noise=1", "model.means.noise=3", free, "loss.t=[0.05, 1]"}},
      {"TwoCloseEigenvalues",
       {"data.dim=5", "data.means=[[-3.5], [33.3], [13.2]]", "data.weights=[0.01, 1, 1]",
        "model.basis.noise=0.01", "model.means.noise=3", "model.free=means", "loss.weighting=v"}},
      {"WrongMeans", {pair, "model.means=[[2.5], [-0.5]]", "loss.t=[0.02, 2]"}},
      {"LogNormalTimes",
       {pair, free, "loss.t=[0.001, 5]", "loss.weighting=edm", "loss.times=log-normal"}},
      {"TwelvePoints", {pair, "data.count=12", "loss.t=[0.01, 2]"}},
      {"AUnionWithARareSubspace",
       {"data.subspaces=[{means=[[2, 0], [-2, 1]]}, {means=[[0, 1.5]], weights=[0.001]}]", free,
        "loss.t=[0.01, 2]"}},
      {"PlanesThatMeetFarFromTheirMeans",
       {"data.subspaces=[{means=[[3, 0], [2, 2], [0, -3]]}, {means=[[-3, 1]], weights=[0.02]}]",
        "loss.t=[0.005, 1]", "loss.weighting=noise"},
       true},
      {"AUnionOfDistantLines",
       {"data.subspaces=[{means=[[4.5]]}, {means=[[-4]]}]", free, "loss.t=0.1"}}};
}

/// A union has no quadrature, so its truth is a far longer run on other samples.
HessianResult truth_of(const Problem& problem) {
  if (problem.data.subspaces.empty()) return exact(problem);
  return on_cpu(problem, {.precision = Precision::kDouble,
                          .samples = long_count() ? 1U << 25 : 1U << 20,
                          .seed = 1 << 20});
}

/// A quick count has too rough a truth for a union, and so allows for its error.
bool holds_truth(const Interval& interval, const Interval& truth) {
  return covers(widen(interval, long_count() ? 0 : width(truth) / 2), truth.value);
}

bool covers_loss(const Measured& loss, double truth) {
  return std::abs(loss.value - truth) <= kStudent * loss.standard_error.value() + loss.rounding;
}

class Coverage : public testing::TestWithParam<Hard> {};

TEST_P(Coverage, EveryEstimatorHoldsTheTruth) {
  const Problem problem = GetParam().problem();
  if (!long_count() && GetParam().costly) GTEST_SKIP() << "it is for the long count";
  const HessianResult truth = truth_of(problem);
  const int seeds = seeds_of(long_count() || problem.data.subspaces.empty() ? 200 : 100);
  for (auto [way, options] :
       {std::pair{"default", EstimateOptions{}},
        {"plain", plain({})},
        {"control alone", {.sampler = Sampler::kPhilox, .control = true, .importance = false}},
        {"matrix-free", {.method = Method::kMatrixFree, .spectrum = {.probes = 2, .steps = 8}}}}) {
    std::vector<std::uint64_t> counts{1000, 10'000};
    if (long_count()) counts.push_back(100'000);
    if (options.method == Method::kMatrixFree) counts = {3000};
    if (long_count() && way == std::string("default")) {
      counts.push_back(1'000'000);
      if (!GetParam().costly) counts.push_back(kAutoSamples);
    }
    options.closed_form = false;
    Eigen::Array3d all = Eigen::Array3d::Zero();
    int runs = 0;
    for (const std::uint64_t samples : counts) {
      options.samples = samples;
      const int own_seeds = samples == kAutoSamples || samples > 100'000 ? seeds / 5 : seeds;
      Eigen::Array3d covered = Eigen::Array3d::Zero();
      std::vector<double> widths;
      for (const HessianResult& result : over_seeds(problem, options, own_seeds)) {
        covered += Eigen::Array3<bool>(holds_truth(result.hessian.smallest, truth.hessian.smallest),
                                       holds_truth(result.largest, truth.largest),
                                       covers_loss(result.loss, truth.loss.value))
                       .cast<double>();
        widths.push_back(width(result.hessian.smallest) / std::abs(truth.hessian.smallest.value));
      }
      std::ranges::sort(widths);
      const std::string cell = fmt::format(
          "{}, {}, {} samples: smallest {:.1f}%, largest {:.1f}%, loss {:.1f}%, width {:.2g}",
          GetParam().name, way, samples == kAutoSamples ? "planned" : std::to_string(samples),
          100 * covered(0) / own_seeds, 100 * covered(1) / own_seeds, 100 * covered(2) / own_seeds,
          widths[widths.size() / 2]);
      if (long_count()) fmt::print("{}\n", cell);
      EXPECT_GE(covered.minCoeff(), least_covered(own_seeds)) << cell;
      all += covered;
      runs += own_seeds;
    }
    EXPECT_GE(all.minCoeff(), least_of_many(runs)) << way;
  }
}

INSTANTIATE_TEST_SUITE_P(On, Coverage, testing::ValuesIn(hard_problems()),
                         testing::PrintToStringParamName());

Problem opposite_modes(double mean, double t_low, double t_high) {
  Problem problem = mixture(4, 1, 2);
  problem.data.means = problem.model.means = Matrix{{mean}, {-mean}};
  problem.loss = {.t_low = t_low, .t_high = t_high};
  return problem;
}

TEST(TrainingCoverage, TheLastLossAllowsForWhatItDidNotMeet) {
  constexpr int kSeeds = 30;
  Problem switches = opposite_modes(4, 0.05, 0.05);
  switches.model.means = Matrix{{4.3}, {-3.5}};
  Descent descent;
  descent.steps = 3;
  descent.tolerance = 0;
  for (const Problem& problem : {switches, opposite_modes(2, 1e-4, 3)}) {
    for (EstimateOptions options : {EstimateOptions{}, plain({})}) {
      int covered = 0;
      options.samples = 1024;
      for (options.seed = 0; options.seed < kSeeds; ++options.seed) {
        const TrainResult result = train(problem, descent, options, on_threads(1));
        const double truth = exact({problem.data, result.model, problem.loss}).loss.value;
        covered += covers_loss(result.loss, truth) ? 1 : 0;
        if (options.sampler == Sampler::kAuto) {
          EXPECT_LT(result.loss.standard_error.value(), truth / 10);
        }
      }
      EXPECT_GE(covered, least_covered(kSeeds));
    }
  }
}

TEST(Unseen, AnIntervalWidensOnlyWhereSamplesAreRare) {
  const auto run = [](double mean, double t) {
    return on_cpu(opposite_modes(mean, t, t), {.precision = Precision::kDouble,
                                               .samples = 10'000,
                                               .closed_form = false,
                                               .control = true});
  };
  // At 5 the run meets no switch, and at 12 there is none to meet.
  EXPECT_TRUE(covers(run(5, 0.05).hessian.smallest,
                     exact(opposite_modes(5, 0.05, 0.05)).hessian.smallest.value));
  EXPECT_LT(width(run(12, 0.05).hessian.smallest), 1e-6 * run(12, 0.05).largest.value);

  const Problem ordinary = opposite_modes(1.5, 0.5, 0.5);
  Matrix losses(1, 200);
  double errors = 0;
  for (Index i = 0; const HessianResult& result :
                    over_seeds(ordinary, plain({.samples = 10'000, .closed_form = false}), 200)) {
    losses(i++) = result.loss.value;
    errors += result.loss.standard_error.value() / 200;
  }
  EXPECT_NEAR(errors / (standard_errors(losses)(0) * std::sqrt(200)), 1, 0.2);
}

/// u = 4 - |n - centre|^2 / width^2 is positive on a small disc, whose mass is its area times the
/// density at its centre.
TEST(Unseen, TiltedLinesFindASmallIslandWithItsMass) {
  constexpr double kWidth = 0.01;
  const Vector centre{{3, -2}};
  const double bend = 2 / (kWidth * kWidth);
  const Tilt tilt(Matrix::Identity(5, 2), 4 - bend * centre.squaredNorm() / 2, bend * centre,
                  -bend * Matrix::Identity(2, 2));
  std::mt19937_64 random(0);
  Matrix masses(1, 400);
  for (double& mass : masses.reshaped()) {
    const ProbeLine line = tilt.line(gaussian(5, 1, random), gaussian(5, 1, random));
    const Vector offset = without(line.axis.head(2), line.through.head(2) - centre);
    const double chord = 2 * std::sqrt(std::max(4 * kWidth * kWidth - offset.squaredNorm(), 0.0));
    const double along = line.axis.head(2).dot(centre);
    mass = line.weight * chord * std::exp(-along * along / 2) / std::sqrt(2 * std::numbers::pi);
  }
  const double truth = 2 * kWidth * kWidth * std::exp(-centre.squaredNorm() / 2);
  EXPECT_NEAR(masses.mean(), truth, 4 * standard_errors(masses)(0));
  EXPECT_LT(standard_errors(masses)(0), 0.05 * truth);
}

/// The variances over seeds of the loss, the gradient and both extreme eigenvalues.
Eigen::Array4d variances(const std::vector<HessianResult>& results) {
  Matrix values(std::ssize(results), 3 + results[0].gradient.size());
  for (Index i = 0; const HessianResult& result : results)
    values.row(i++) << result.loss.value, result.hessian.smallest.value, result.largest.value,
        result.gradient.transpose();
  const Vector each = (values.rowwise() - values.colwise().mean()).colwise().squaredNorm();
  return {each(0), each(1), each(2), each.tail(each.size() - 3).sum()};
}

/// From t = 1 on, the whole control would raise the variance.
TEST(ControlCoverage, ItNeverAddsATenthToAVariance) {
  constexpr int kSeeds = 200;
  for (const double t : long_count() ? std::vector{0.7, 1.0, 1.5, 3.0} : std::vector{1.5}) {
    for (Problem problem :
         {opposite_modes(1.5, t, t), opposite_modes(4, t, t), at_time(mixture(6, 2, 4), t)}) {
      for (const Sampler sampler : {Sampler::kPhilox, Sampler::kSobol}) {
        if (t == 1) problem.model.means *= 0.6;
        EstimateOptions options{
            .samples = 8192, .closed_form = false, .sampler = sampler, .control = false};
        const Eigen::Array4d without = variances(over_seeds(problem, options, kSeeds));
        options.control = true;
        const Eigen::Array4d ratios = variances(over_seeds(problem, options, kSeeds)) / without;
        EXPECT_TRUE((ratios <= 1.1).all())
            << "t = " << t << ", K = " << problem.data.means.rows() << ", sampler "
            << static_cast<int>(sampler) << ": " << ratios.transpose();
      }
    }
  }
}

}  // namespace
}  // namespace warmstart::test
