// The one Lanczos run for both ends, on diagonal matrices, whose answers are their entries.
#include "host/estimate/lanczos.hpp"

#include "tests/support/problems.hpp"

#include <gtest/gtest.h>

namespace warmstart::test {
namespace {

struct DiagonalSearch {
  DiagonalSearch(Vector entries, Index count, std::uint64_t seed, const Matrix& left_out = {})
      : values(std::move(entries)),
        excluded(left_out.size() > 0 ? left_out : Matrix(values.size(), 0)),
        random(seed),
        space(
            [this](const Vector& v) -> Vector {
              ++products;
              return values.cwiseProduct(v);
            },
            excluded, count, [this]() -> Vector { return gaussian(values.size(), 1, random); }),
        search(space, {.norm = values.lpNorm<Eigen::Infinity>(), .count = count}) {}

  Vector values;
  Matrix excluded;
  std::mt19937_64 random;
  int products = 0;
  HostSpace space;
  EndSearch search;
};

TEST(EndSearch, FindsBothEndsThroughRestartsAndAtAnyScale) {
  for (const double scale : {1.0, 1e-200, 1e200}) {
    DiagonalSearch on(scale * Vector::LinSpaced(1001, -1, 3), 3, 1);
    for (const double sign : {1.0, -1.0}) {
      on.search.settle(sign, 1e-9 * scale, 5000);
      const Matrix vectors = on.space.vectors(on.search.weights(sign, 0, 3));
      for (Index j = 0; j < 3; ++j)
        EXPECT_NEAR(std::abs(vectors(sign > 0 ? j : 1000 - j, j)), 1, 1e-10) << scale;
    }
    EXPECT_GT(on.products, 2 * EndSearch::capacity(1001, 3));
  }
}

TEST(EndSearch, RulesOutLowerEigenvaluesOnlyWhereThereAreNone) {
  const Vector values = Vector::LinSpaced(600, 0, 1).array().square();
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    DiagonalSearch on(values, 1, seed);
    on.search.settle(1, 0.01, 10);
    EXPECT_FALSE(on.search.rules_out(1, -1e-3, 5));
    EXPECT_TRUE(on.search.rules_out(1, -1e-3, 600));
    EXPECT_TRUE(on.search.rules_out(-1, -1.001, 600));
    EXPECT_FALSE(on.search.rules_out(1, 1e-4, 5000));
    EXPECT_LT(on.search.outermost(1), 1e-4);
  }
}

/// The promise is about the start's weight on an eigenvector, so give it just enough.
TEST(EndSearch, AnEigenvalueThatTheStartBarelyHoldsIsNeverRuledOut) {
  constexpr Index kSize = 1500;
  Vector values = Vector::LinSpaced(kSize, 0, 1).array().square();
  values(0) = -1e-3;
  const Matrix none(kSize, 0);
  const auto ruled_out = [&](double weight) {
    Vector start = Vector::Ones(kSize);
    start(0) = std::sqrt(weight);
    HostSpace space([&](const Vector& v) -> Vector { return values.cwiseProduct(v); }, none, 1,
                    [&] { return start; });
    EndSearch search(space, {.norm = 1});
    search.settle(1, 0.01, 10);
    return search.rules_out(1, -0.999e-3, 2000);
  };
  EXPECT_FALSE(ruled_out(5e-5));
  EXPECT_TRUE(ruled_out(1e-7));
}

TEST(EndSearch, RitzVectorsHaveUnitLengthWhateverTheSlack) {
  Vector values(200);
  values << Vector::LinSpaced(190, -0.05, 0.1), Vector::LinSpaced(10, 0.9, 1);
  const Matrix none(200, 0);
  std::mt19937_64 random(0);
  HostSpace space([&](const Vector& v) -> Vector { return values.cwiseProduct(v); }, none, 1,
                  [&]() -> Vector { return gaussian(200, 1, random); });
  EndSearch search(space, {.norm = 1, .slack = 1e-5});
  search.settle(1, 1e-4, 1000);
  const Vector top = space.vectors(search.weights(-1, 0, 1));
  EXPECT_NEAR(top.norm(), 1, 1e-14);
  EXPECT_NEAR(top.dot(values.cwiseProduct(top)), 1, 1e-8);
}

TEST(EndSearch, LowRankFewDimensionsAndExcludedDirections) {
  DiagonalSearch spike(2 * Vector::Unit(300, 7), 2, 0);
  spike.search.settle(1, 1e-10, 100);
  EXPECT_NEAR(spike.search.outermost(1), 0, 1e-14);
  EXPECT_NEAR(spike.search.outermost(-1), -2, 1e-14);
  EXPECT_TRUE(spike.search.rules_out(1, -1e-6, 5));

  DiagonalSearch one(Vector{{-4.0}}, 1, 0);
  one.search.settle(1, 1e-10, 100);
  EXPECT_EQ(one.search.outermost(1), -4);
  EXPECT_TRUE(one.search.rules_out(1, -4.1, 0));

  DiagonalSearch rest(Vector::LinSpaced(201, 1, 3), 1, 0, Matrix::Identity(201, 2));
  rest.search.settle(1, 1e-10, 1000);
  EXPECT_NEAR(rest.search.outermost(1), 1.02, 1e-12);
}

}  // namespace
}  // namespace warmstart::test
