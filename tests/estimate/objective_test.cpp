// A user's own model gets descent, intervals and stopping rules. The answers are known by hand.
#include <gmock/gmock.h>

#include "tests/support/quadratic.hpp"

namespace warmstart::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

bool contains(const Interval& interval, double truth) {
  return interval.low.value_or(NAN) <= truth && truth <= interval.high.value_or(NAN);
}

TEST(OwnModel, DescentEndsAtItsNoiseFloorFromAnyStartAndForAnySignOfTheLoss) {
  for (const double offset : {1.0, -3.0}) {
    for (const double start : {0.0, -2.0, 1e6}) {
      NoisyQuadratic model(Vector{{0.5, 1, 2, 4}});
      model.offset = offset;
      const DescentResult end = descend(model, Vector::Constant(4, start), {}, {.samples = 40'000});
      EXPECT_EQ(end.stop, Stop::kNoise) << offset << " " << start;
      EXPECT_LT((end.point - model.m).norm(), 0.02);
      EXPECT_NEAR(end.loss.value, offset, 5 * end.loss.standard_error.value());
      EXPECT_NEAR(end.rate.condition_number.value_or(NAN), 8, 0.3);
    }
  }
}

TEST(OwnModel, FixedStepsFollowTheClosedForm) {
  NoisyQuadratic model(Vector{{0.5, 3}});
  model.a = model.b = 0;
  model.offset = -1.75;  // the loss starts at zero
  const EstimateOptions estimate{.samples = 67};
  const DescentResult end =
      descend(model, Vector::Zero(2), {.steps = 5, .step_size = 0.2}, estimate);
  EXPECT_NEAR(end.point(0), 1 - std::pow(0.9, 5), 1e-14);
  EXPECT_NEAR(end.point(1), 1 - std::pow(0.4, 5), 1e-14);
  EXPECT_EQ(descend(model, Vector::Zero(2), {.step_size = 1}, estimate).stop, Stop::kDiverged);
  const DescentResult far = descend(model, Vector::Constant(2, 1e9), {}, estimate);
  EXPECT_EQ(far.stop, Stop::kTolerance);
  EXPECT_LT((far.point - model.m).norm(), 3e-6);
}

TEST(OwnModel, ADirectionTooSlowToMoveIsNoFloor) {
  NoisyQuadratic model(Vector{{1e7, 1}});
  model.a = 0;
  model.offset = 0.1;
  // The first parameter's noise hides the second's gradient, as an unscaled feature's does.
  struct Loud : NoisyQuadratic {
    double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
      std::mt19937_64 random(~batch.key());
      const double push = 1000 * std::normal_distribution()(random);
      const double loss = NoisyQuadratic::batch_loss(x, batch, gradient) + push * (x(0) - 1);
      gradient(0) += push;
      return loss;
    }
    explicit Loud(const NoisyQuadratic& quiet) : NoisyQuadratic(quiet) {}
  } loud(model);
  EXPECT_EQ(descend(loud, Vector{{1, 0}}, {}, {.samples = 1024}).stop, Stop::kSteps);
}

TEST(OwnModel, ASaddleDrawsAWarning) {
  NoisyQuadratic model(Vector{{-1, 2}});
  model.b = 0;
  EXPECT_THAT(descend(model, model.m, {}, {.samples = 4096}).warnings,
              Contains(HasSubstr("saddle")));
}

TEST(OwnModel, BothEndsAndTheGradientAreCovered) {
  constexpr int kSeeds = 400;
  for (const Vector& h : {Vector{{-0.5, 1, 2, 3, 4}}, Vector{{1, 1, 1, 4, 4}}}) {
    NoisyQuadratic model(h);
    Eigen::Array3d covered = Eigen::Array3d::Zero();
    for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
      const HessianResult at = hessian(model, Vector::Zero(5),
                                       {.samples = 1000, .seed = seed, .spectrum = {.probes = 2}});
      const Interval& smallest = at.hessian.smallest;
      EXPECT_LT(smallest.high.value() - smallest.low.value(), 0.4);
      covered +=
          Eigen::Array<bool, 3, 1>(contains(smallest, h(0)), contains(at.largest, h(4)),
                                   std::abs(at.gradient(0) + h(0)) <= 2.131 * at.gradient_error(0))
              .cast<double>();
    }
    EXPECT_GE(covered.minCoeff(), 0.92 * kSeeds) << covered.transpose();
  }
}

TEST(OwnModel, ACurvatureThatRareSamplesCarryIsCovered) {
  // One sample in 500 has the curvature 501, and the others 1.
  struct Rare : BatchObjective {
    [[nodiscard]] std::vector<Block> blocks() const override { return {{"x", 1}}; }
    double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
      gradient = batch_product(x, x, batch);
      return x.dot(gradient) / 2;
    }
    Vector batch_product(const Vector& /*x*/, const Vector& v, const Draws& batch) override {
      std::mt19937_64 random(batch.key());
      const auto count = static_cast<int>(batch.count);
      return (1 + 500.0 * std::binomial_distribution(count, 0.002)(random) / count) * v;
    }
  } model;
  int covered = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const HessianResult at = hessian(model, Vector::Ones(1), {.samples = 256, .seed = seed});
    covered += contains(at.largest, 2) ? 1 : 0;
  }
  EXPECT_GE(covered, 0.93 * 200);
}

TEST(OwnModel, LanczosFindsTheEndsOfManyParametersWithoutNoise) {
  NoisyQuadratic model(Vector::LinSpaced(70, 1, 8));
  model.a = 0;
  const HessianResult at = hessian(model, model.m, {.samples = 64, .spectrum = {.probes = 2}});
  EXPECT_TRUE(contains(at.hessian.smallest, 1));
  EXPECT_TRUE(contains(at.largest, 8));
  EXPECT_EQ(at.hessian.verdict, Verdict::kConvex);
  EXPECT_THAT(at.warnings, IsEmpty());
}

TEST(OwnModel, StoppingRulesAreMet) {
  NoisyQuadratic model(Vector{{1e-3, 1, 2}});
  int covered = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const HessianResult at =
        hessian(model, model.m, {.samples = 1ULL << 50, .seed = seed, .stop = {.absolute = 1e-4}});
    const Interval& smallest = at.hessian.smallest;
    EXPECT_EQ(at.stopped.value().reason, StopReason::kError);
    EXPECT_GT(at.stopped.value().looks, 1);
    EXPECT_LE(smallest.high.value() - smallest.low.value(), 2e-4);
    covered += contains(smallest, 1e-3) ? 1 : 0;
  }
  EXPECT_GE(covered, 93);
  EXPECT_EQ(
      hessian(model, model.m, {.samples = 1ULL << 50, .stop = {.sign = true}}).hessian.verdict,
      Verdict::kConvex);
  EXPECT_THAT(hessian(model, model.m, {.samples = 100'000, .stop = {.absolute = 1e-4}}).warnings,
              Contains(HasSubstr("before its rule was met")));
}

TEST(OwnModel, WrongDerivativesAndSeedsAreCaught) {
  struct Careless : NoisyQuadratic {
    Careless() : NoisyQuadratic(Vector{{1, 2}}) {}
    double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
      const double loss = NoisyQuadratic::batch_loss(x, draws(batch), gradient);
      gradient *= gradient_factor;
      return loss;
    }
    Vector batch_product(const Vector& x, const Vector& v, const Draws& batch) override {
      return product_factor * NoisyQuadratic::batch_product(x, v, draws(batch));
    }
    std::function<Draws(Draws)> draws = [](Draws batch) { return batch; };
    double gradient_factor = 1, product_factor = 1;
  } model;
  const auto warnings = [&] { return hessian(model, Vector::Zero(2), {.samples = 4096}).warnings; };
  EXPECT_THAT(warnings(), IsEmpty());
  model.product_factor = 0.5;
  EXPECT_THAT(warnings, testing::ThrowsMessage<std::invalid_argument>(
                            HasSubstr("correct the Hessian product")));
  model.gradient_factor = 0;
  EXPECT_THAT([&] { descend(model, Vector::Zero(2), {}, {.samples = 64}); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("correct the gradient")));
  model = {};
  model.draws = [](const Draws& batch) { return Draws{.count = batch.count}; };
  EXPECT_THAT(warnings(), Contains(HasSubstr("every batch gave the same")));
  model.draws = [calls = std::uint64_t{0}](const Draws& batch) mutable {
    return Draws{.seed = ++calls, .count = batch.count};
  };
  EXPECT_THROW(warnings(), std::invalid_argument);
}

/// x'Hx / 2 on the unit sphere. At its lowest eigenvector, the curvatures are the gaps above it.
TEST(OwnModel, AConstraintIsKeptAndChecked) {
  struct Sphere : NoisyQuadratic {
    Sphere() : NoisyQuadratic(Vector{{-2, 1, 3}}) { m.setZero(); }
    double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
      const double loss = NoisyQuadratic::batch_loss(x, batch, gradient);
      gradient -= x.dot(gradient) * x;
      return loss;
    }
    Vector batch_product(const Vector& x, const Vector& v, const Draws& batch) override {
      Vector gradient;
      NoisyQuadratic::batch_loss(x, batch, gradient);
      const Vector product = NoisyQuadratic::batch_product(x, v, batch);
      return product - x.dot(product) * x - x.dot(gradient) * v;
    }
    [[nodiscard]] Vector moved(const Vector& x, const Vector& move) const override {
      return (x + move).normalized();
    }
    Matrix normals(const Vector& x) override {
      return sideways ? Matrix(x.transpose()) : Matrix(x);
    }
    bool sideways = false;
  } model;
  const EstimateOptions estimate{.samples = 1'000'000};
  const DescentResult end = descend(model, Vector::Ones(3).normalized(), {}, estimate);
  EXPECT_NEAR(std::abs(end.point(0)), 1, 1e-5);
  const HessianResult at = hessian(model, end.point, estimate);
  EXPECT_NEAR(at.hessian.smallest.value, 3, 0.01);
  EXPECT_NEAR(at.largest.value, 5, 0.01);
  EXPECT_THAT(at.warnings, IsEmpty());
  EXPECT_THROW(descend(model, Vector::Ones(3), {}, estimate), std::invalid_argument);
  model.sideways = true;
  EXPECT_THROW(hessian(model, end.point, estimate), std::invalid_argument);
}

TEST(OwnModel, BadInputIsRefusedAndTheModelsOwnErrorsComeBack) {
  struct Faulty : NoisyQuadratic {
    using NoisyQuadratic::NoisyQuadratic;
    double batch_loss(const Vector& x, const Draws& batch, Vector& gradient) override {
      if (x(0) > 0.5) throw std::invalid_argument("mine");
      return NoisyQuadratic::batch_loss(x, batch, gradient);
    }
    Vector batch_product(const Vector& x, const Vector& v, const Draws& batch) override {
      return length == 2 ? NoisyQuadratic::batch_product(x, v, batch) : Vector::Zero(length);
    }
    Eigen::Index length = 3;
  } model(Vector{{1, 2}});
  const auto refused = [](const char* words) {
    return testing::ThrowsMessage<std::invalid_argument>(HasSubstr(words));
  };
  const Vector zero = Vector::Zero(2);
  EXPECT_THAT([&] { hessian(model, Vector::Zero(3), {}); }, refused("blocks have 2"));
  EXPECT_THAT([&] { hessian(model, zero, {.samples = 10}); }, refused("64 or more"));
  EXPECT_THAT([&] { hessian(model, zero, {.method = Method::kExact}); },
              refused("estimate.method"));
  EXPECT_THAT([&] { hessian(model, zero, {}); }, refused("product has 3 entries"));
  model.length = 2;
  EXPECT_THAT([&] { descend(model, zero, {.step_size = 0.4}, {}); }, refused("mine"));
  model.offset = NAN;
  EXPECT_THROW(hessian(model, zero, {}), std::runtime_error);
  EXPECT_THROW(descend(model, zero, {}, {}), std::runtime_error);
}

}  // namespace
}  // namespace warmstart::test
