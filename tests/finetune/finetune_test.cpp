// Simulation against closed forms on random problems, and the experiments against known values.
#include <gmock/gmock.h>

#include <Eigen/QR>

#include "host/numerics/statistics.hpp"
#include "tests/support/experiments.hpp"
#include "tests/support/problems.hpp"
#include "tests/support/properties.hpp"

namespace warmstart::test {
namespace {

/// Wide, tall, or with repeated rows. Singular values lie in [1, 2], so that descent ends quickly.
struct RandomTask {
  RandomTask() {
    std::mt19937_64 random(between(0, 1 << 30));
    const int dim = between(2, 7);
    const Svd parts = svd(gaussian(between(1, 9), dim, random));
    x = parts.u * Vector::LinSpaced(parts.values.size(), 1, 2).asDiagonal() * parts.v.transpose();
    if (coin()) x = x.replicate(2, 1).eval();
    source = gaussian(dim, 1, random);
    target = gaussian(dim, 1, random);
    const Matrix root = gaussian(dim, dim, random);
    sigma = root * root.transpose();
    y = x * target + (coin() ? 0.3 : 0) * gaussian(x.rows(), 1, random);
  }

  [[nodiscard]] Json run(Settings settings) const {
    settings.insert(
        settings.end(),
        {"task.inputs=" + list_of(x), "task.labels=" + list_of(y), "task.source=" + list_of(source),
         "task.target=" + list_of(target), "task.covariance=" + list_of(sigma)});
    return finetuned(settings);
  }

  Matrix x, sigma;
  Vector source, target, y;
};

Matrix predictor(const Json& result, const char* side) {
  return matrix_of(result[side]["predictor"]);
}

TEST(FinetuneProperty, LinearDescentEndsAtTheNearestFitWithinItsBounds) {
  EXPECT_TRUE(holds([] {
    const RandomTask task;
    const Json result = task.run({});
    const Vector wanted =
        task.source + task.x.completeOrthogonalDecomposition().solve(task.y - task.x * task.source);
    const double risk = (wanted - task.target).dot(task.sigma * (wanted - task.target));
    for (const char* side : {"simulated", "theory"}) {
      RC_ASSERT(static_cast<bool>(near(predictor(result, side), wanted, 1e-10)));
      RC_ASSERT(std::abs(result[side]["risk"].get<double>() - risk) < 1e-9);
    }
    RC_ASSERT(result["bounds"]["applies"] == (task.y == task.x * task.target));
    if (result["bounds"]["applies"])
      RC_ASSERT(risk <= result["bounds"]["best"].get<double>() &&
                risk <= result["bounds"]["simple"].get<double>());
  }));
}

TEST(FinetuneProperty, TheRecursionIsLayerwiseDescent) {
  EXPECT_TRUE(holds([] {
    const RandomTask task;
    const int depth = between(1, 6);
    Settings settings{"network.kind=deep-linear", fmt::format("network.depth={}", depth),
                      fmt::format("network.frozen={}", between(0, depth - 1)), "descent.steps=30"};
    const Json recursion = task.run(settings);
    settings.push_back(fmt::format("network.width={}", between(1, 5)));
    const Json layers = task.run(settings);
    RC_ASSERT(recursion["network"]["method"] == "recursion" &&
              layers["network"]["method"] == "layers");
    RC_ASSERT(static_cast<bool>(
        near(predictor(layers, "simulated"), predictor(recursion, "simulated"), 1e-10)));
  }));
}

TEST(FinetuneProperty, FlowEndsAtItsLimit) {
  EXPECT_TRUE(holds([] {
    const RandomTask task;
    const int depth = between(2, 4);
    const Json result =
        task.run({"network.kind=deep-linear", fmt::format("network.depth={}", depth),
                  fmt::format("network.frozen={}", coin() ? 0 : depth - 1), "descent.method=flow",
                  "descent.steps=10", "descent.step_size=300"});
    RC_ASSERT(
        static_cast<bool>(near(predictor(result, "simulated"), predictor(result, "theory"), 1e-7)));
  }));
}

TEST(FinetuneProperty, AWideNetworkFollowsItsKernel) {
  EXPECT_TRUE(holds([] {
    const Json result =
        finetuned({"network.kind=relu", "network.width=30000", "network.init_scale=1",
                   "network.scratch=false",
                   fmt::format("task.inputs={{distribution='sphere', dim={}}}", between(3, 12)),
                   fmt::format("task.count={}", between(2, 20)), "task.source=random",
                   "task.target=random", fmt::format("estimate.seed={}", between(0, 1000)),
                   "estimate.samples=2", "pretrain.count=10", "pretrain.steps=20",
                   fmt::format("descent.steps={}", between(1, 30))});
    const double start = result["simulated"]["start_residual"];
    RC_ASSERT(std::abs(result["simulated"]["residual"].get<double>() -
                       result["theory"]["residual"].get<double>()) < 0.02 * start);
    RC_ASSERT(result["movement"]["total"] < 1.02 * result["movement"]["total_bound"].get<double>());
  }));
}

/// Within four of its standard errors, and `slack` for the rounding or noise of the wanted value.
void expect_mean(const Json& mean, double wanted, double slack = 0) {
  EXPECT_NEAR(mean.at("value"), wanted, 4 * mean.at("stderr").get<double>() + slack);
}

TEST(Finetune, IntervalsCoverTheExactMeanRisk) {
  // For isotropic inputs the mean risk is (1 - n/d) |target - source|^2, and 1/d of that on the
  // sphere.
  int covered = 0;
  for (int seed = 0; seed < 400; ++seed) {
    const bool sphere = seed % 2 == 1;
    const Json mean = finetuned(
        {fmt::format("task.inputs={{dim=12, distribution='{}'}}", sphere ? "sphere" : "gaussian"),
         "task.count=6", "task.repeats=5", "task.source=random", "task.target={noise=2}",
         "descent.steps=0", fmt::format("estimate.seed={}", seed)})["curve"][0]["theory"]["risk"];
    const double wanted = sphere ? 2.0 / 12 : 2;
    covered += mean["low"] < wanted && wanted < mean["high"] ? 1 : 0;
  }
  EXPECT_NEAR(covered, 380, 16);
}

/// The risk at the limit over 8 repeats, for isotropic inputs in 10 dimensions and noise of 0.5.
Json noisy_risk(int count, int seed) {
  return finetuned({"task.inputs={dim=10}", fmt::format("task.count={}", count), "task.repeats=8",
                    "task.noise=0.5", "task.source=random", "task.target={noise=1}",
                    "descent.steps=0", fmt::format("estimate.seed={}", seed)},
                   {}, 1)["curve"][0]["theory"]["risk"];
}

bool holds_value(const Json& interval, double wanted) {
  return number(interval, "low") <= wanted && wanted <= number(interval, "high");
}

TEST(Finetune, IntervalsCoverAHeavyTailedRisk) {
  // The mean is noise^2 d / (n - d - 1). The median of noise^2 tr((X'X)^-1) is found here anew.
  std::mt19937_64 random(5);
  Vector risks(4001);
  for (double& risk : risks)
    risk = 0.25 * svd(gaussian(12, 10, random)).values.array().pow(-2).sum();
  const double middle = median(risks);
  int means = 0;
  int medians = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const Json risk = noisy_risk(12, seed);
    means += holds_value(risk, 2.5) ? 1 : 0;
    medians += holds_value(risk["median"], middle) ? 1 : 0;
  }
  EXPECT_GE(means, 186);
  EXPECT_GE(medians, 186);
}

TEST(Finetune, AnInfiniteMeanHasNoUpperEnd) {
  for (const int count : {9, 10, 11}) {
    const Json risk = noisy_risk(count, 0);
    EXPECT_TRUE(risk["high"].is_null() && risk["stderr"].is_null()) << risk;
    EXPECT_GT(number(risk, "median.high"), number(risk, "median.low"));
  }
}

TEST(Finetune, ACurveAveragesTheLabelsNoiseExactly) {
  // Three steps of 0.1 go the shares 1 - 0.6^3 and 1 - 0.9^3 of the way along the two rows.
  const Json point = finetuned(
      {"task.inputs=[[2, 0, 0], [0, 1, 0]]", "task.source=[1, 1, 1]", "task.target=[2, 3, 4]",
       "task.covariance=[[1, 0, 0], [0, 2, 0], [0, 0, 3]]", "task.noise=0.5", "task.repeats=2",
       "descent.steps=3", "descent.step_size=0.1"})["curve"][0];
  const auto square = [](double x) { return x * x; };
  EXPECT_NEAR(number(point, "theory.risk.value"), 3 * 9 + 0.25 * (0.25 + 2), 1e-12);
  EXPECT_NEAR(number(point, "scratch.gain.value"), 3 * (16 - 9), 1e-12);
  EXPECT_NEAR(number(point, "simulated.risk.value"),
              square(0.216) + 2 * square(2 * 0.729) + 3 * 9 +
                  0.25 * (square(0.784 / 2) + 2 * square(0.271)),
              1e-12);
}

TEST(Finetune, NoMeanIsTakenOverTheDrawsThatHappenToHaveAFigure) {
  const Json bound = finetuned({"task.inputs={dim=20}", "task.count=1", "task.repeats=50",
                                "task.source=random", "task.target=random", "descent.steps=0",
                                "network.kind=deep-linear"})["curve"][0]["bounds"]["corrected"];
  EXPECT_THAT(number(bound, "draws"), testing::AllOf(testing::Gt(0), testing::Lt(50)));
  EXPECT_TRUE(bound["value"].is_null());
}

TEST(Finetune, HeldOutRiskMatchesItsIntegral) {
  // One neuron gives f = max(x_1, 0). On the circle E|f - x_1| = 1/pi, and its mean square is 1/4.
  const Json simulated =
      finetuned({"network.kind=relu", "network.weights=[[1, 0]]", "network.signs=[1]",
                 "task.target=[1, 0]", "task.inputs={distribution='sphere'}", "task.count=3",
                 "descent.steps=0", "estimate.samples=1e5"})["simulated"];
  const double error = std::sqrt((0.25 - std::pow(M_1_PI, 2)) / 1e5);
  EXPECT_NEAR(simulated["risk"], M_1_PI, 4 * error);
  EXPECT_NEAR(simulated["risk_stderr"], error, 0.02 * error);
  EXPECT_NEAR(simulated["squared_risk"], 0.25, 4 * simulated["squared_risk_stderr"].get<double>());
}

TEST(Finetune, RepeatsDoNotDependOnThreadsOrOnOtherCounts) {
  for (const char* kind : {"network.kind=linear", "network.kind=relu"}) {
    Settings settings{kind,
                      "descent.steps=20",
                      "task.repeats=3",
                      "network.width=64",
                      "pretrain.steps=5",
                      "estimate.samples=50"};
    const Json both = finetuned(settings, example_config("finetune"), 1);
    EXPECT_EQ(finetuned(settings, example_config("finetune"), 3), both);
    settings.emplace_back("task.count=10");
    EXPECT_EQ(finetuned(settings, example_config("finetune"))["curve"][0], both["curve"][1]);
  }
}

TEST(Finetune, GaussianLayersArePretrainedIntoNearBalance) {
  const Json result = finetuned({"network.init=gaussian", "network.frozen=0", "task.count=3",
                                 "task.repeats=1", "descent.method=flow", "descent.steps=5000"},
                                example_config("finetune-frozen"));
  EXPECT_LT(result["pretrain"]["error"], 1e-8);
  EXPECT_TRUE(near(predictor(result, "simulated"), predictor(result, "theory"), 2e-3));
}

TEST(Finetune, ABoundIsNullWhereItsPremiseFails) {
  const auto has = [](const char* name, Settings settings) {
    settings.insert(settings.end(), {"task.repeats=1", "task.count=20", "descent.steps=1",
                                     "network.width=8", "pretrain.steps=1", "estimate.samples=2"});
    return optional(finetuned(settings, example_config("finetune")), name).is_number();
  };
  const std::string relu = "network.kind=relu";
  EXPECT_TRUE(has("bounds.best", {}));
  EXPECT_FALSE(has("bounds.best", {"task.noise=0.1"}));
  EXPECT_TRUE(has("theory.teacher_bound", {relu}));
  EXPECT_FALSE(has("theory.teacher_bound", {relu, "task.noise=0.1"}));
  EXPECT_TRUE(has("theory.risk_bound", {relu, "task.noise=0.1"}));
  EXPECT_FALSE(has("theory.risk_bound", {relu, "task.normalize=false"}));
}

TEST(Finetune, AStalledFlowIsNamed) {
  const Json result = finetuned({"network.kind=deep-linear", "task.inputs=[[1, 0]]",
                                 "task.source=[1, 0]", "task.labels=[-1]"});
  EXPECT_TRUE(near(predictor(result, "theory"), Vector::Zero(2), 0));
  EXPECT_TRUE(near(predictor(result, "simulated"), Vector::Zero(2), 1e-3));
  EXPECT_THAT(result["warnings"].dump(), testing::HasSubstr("stalls"));
}

TEST(FinetuneExamples, Alignment) {
  const std::map<std::string, std::array<double, 3>> wanted{{"top", {0.21, 0.0022, 0.00005}},
                                                            {"bottom", {0.017, 0.0099, 0.0028}}};
  for (const auto& [along, risks] : wanted) {
    const Json curve = finetuned({"task.target.along=" + along, "descent.steps=0"},
                                 example_config("finetune-alignment"))["curve"];
    for (int i = 0; i < 3; ++i)
      expect_mean(curve[i]["theory"]["risk"], risks.at(i), 0.05 * risks.at(i));
  }
}

TEST(FinetuneExamples, DepthAndScale) {
  const Json limits =
      finetuned({"descent.steps=0"}, example_config("finetune-depth"))["curve"][0]["limits"];
  for (const auto& [depth, share] : std::map<std::string, double>{
           {"1", 0.574}, {"2", 0.457}, {"3", 0.389}, {"7", 0.254}, {"100", 0.019}, {"inf", 0}}) {
    expect_mean(limits[depth]["risk"], 25 * share, 25 * 0.0005);
  }
}

TEST(FinetuneExamples, TheFashionMnistTable) {
  const Config config = example_config("finetune-fashion-mnist");
  if (!std::filesystem::exists(config.root["pairs"]["file"].value_or("")))
    GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  const double wanted[6][5] = {{0.66, 0.67, 0.62, 0.47, 0.45}, {0.74, 0.73, 0.67, 0.59, 0.22},
                               {0.76, 0.78, 0.77, 0.66, 0.32}, {0.27, 0.33, 0.33, 0.37, 0.64},
                               {0.27, 0.37, 0.37, 0.39, 0.54}, {0.28, 0.39, 0.39, 0.40, 0.51}};
  const Json tables = finetuned({}, config)["tables"];
  for (int row = 0; row < 6; ++row) {
    EXPECT_EQ(tables[row]["pairs"], 1260);
    int column = 0;
    for (const char* name : {"distance", "simple", "bound_2", "bound_2_g", "bound_10"}) {
      SCOPED_TRACE(fmt::format("row {}, {}", row, name));
      expect_mean(tables[row]["r_squared"][name], wanted[row][column++], 0.005);
    }
  }
  EXPECT_NEAR(tables[0]["teacher_norm"], 0.73, 0.005);
  EXPECT_NEAR(tables[3]["teacher_norm"], 62, 0.5);
}

TEST(Statistics, StudentQuantilesMatchTheTables) {
  for (const auto& [freedom, wanted] : std::map<int, double>{{1, 12.7062},
                                                             {2, 4.3027},
                                                             {7, 2.3646},
                                                             {15, 2.1314},
                                                             {100, 1.9840},
                                                             {1'000'000, 1.9600}}) {
    EXPECT_NEAR(student_quantile(freedom), wanted, 1e-4);
  }
}

}  // namespace
}  // namespace warmstart::test
