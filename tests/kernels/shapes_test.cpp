// Each back end picks its kernels, tiles and cuts by the sizes. These tests walk through the
// choices.
#include "tests/support/backends.hpp"
#include "tests/support/given.hpp"
#include "tests/support/problems.hpp"

namespace warmstart::test {
namespace {

struct Sized {
  Index dim, latent, modes;
  bool free_means = false;

  [[nodiscard]] SampledProblem problem() const {
    const Problem frozen = mixture(dim, latent, modes);
    return {free_means ? with_free_means(frozen) : frozen, {}};
  }
  [[nodiscard]] testing::Message name() const {
    return testing::Message() << dim << " " << latent << " " << modes << " " << free_means;
  }
};

Vector wide_sums(SampledProblem sampled, kernels::Range range) {
  sampled.job.double_precision = true;
  return sum_range(*kernels::make_cpu_backend(2), sampled, range);
}

/// A norm of the Hessian can hide one misplaced factor among thousands, so this takes the rows of
/// xx_s and yx_j one by one. TF32 moves a term by up to 2^-9, and a row's terms may cancel.
void expect_rows_match(const Vector& found, const Vector& wanted, const kernels::Shape& shape) {
  const kernels::SumLayout layout(shape);
  const Index length = kernels::tri(shape.latent);
  for (const auto& part : {std::pair(layout.xx_s, layout.yx_j), {layout.yx_j, layout.gamma_yg}}) {
    const Vector whole = wanted.segment(part.first, part.second - part.first);
    const double typical = whole.norm() * std::sqrt(1.0 * length / whole.size());
    for (Index at = part.first; at < part.second; at += length) {
      const Vector row = wanted.segment(at, length);
      ASSERT_LE((found.segment(at, length) - row).norm(), 0x1p-9 * (row.norm() + typical))
          << "row " << (at - layout.xx_s) / length;
    }
  }
}

/// Each fused shape with and without spare modes, both kinds of product, the sizes of d that have
/// kernels of their own, and left factors that need several windows.
TEST_P(EveryBackend, EveryKernelShapeAgreesWithFloat64OnTheCpu) {
  for (const Sized& sized : {Sized{1, 1, 2},
                             {2, 1, 1},
                             {2, 1, 2},
                             {2, 1, 7},
                             {4, 2, 3},
                             {8, 5, 5},
                             {8, 5, 5, true},
                             {11, 7, 9, true},
                             {9, 8, 3, true},
                             {15, 15, 17},
                             {17, 16, 5},
                             {130, 2, 3}}) {
    SCOPED_TRACE(sized.name());
    const SampledProblem sampled = sized.problem();
    const kernels::Range range{7, 20'001};
    const Vector mixed = sum_range(backend(), sampled, range);
    const Vector wanted = wide_sums(sampled, range);
    const Matrix hessian = assemble_hessian(sampled, wanted)[0];
    const Vector gradient = assemble_gradient(sampled, wanted);
    EXPECT_NEAR(mixed(0), wanted(0), 2e-5 * wanted(0));
    EXPECT_TRUE(near(assemble_gradient(sampled, mixed), gradient, 2e-5 * gradient.norm()));
    EXPECT_TRUE(near(assemble_hessian(sampled, mixed)[0], hessian, 2e-5 * norm(hessian)));
  }
}

/// Every width of a GPU's tile, widths that take several blocks, dimensions on both sides of a band
/// of 16, and a J or a posterior too large for shared memory.
TEST_P(EveryBackend, EveryLeftFactorReachesItsOwnRow) {
  std::vector<Sized> shapes{{16, 3, 2},  {17, 1, 2},  {33, 2, 3},  {100, 4, 3},
                            {26, 24, 3}, {45, 40, 2}, {5, 3, 1024}};
  for (Index d = 1; d <= 18; ++d) shapes.push_back({2 * d + 1, d, 3});
  for (const Sized& sized : shapes) {
    SCOPED_TRACE(sized.name());
    const SampledProblem sampled = sized.problem();
    const kernels::Range range{5, 70};
    expect_rows_match(sum_range(backend(), sampled, range), wide_sums(sampled, range),
                      sampled.job.shape);
  }
}

TEST_P(EveryBackend, GradientsOfTheFusedShapesAgreeWithFloat64OnTheCpu) {
  for (const Sized& sized : {Sized{1, 1, 2, true},
                             {2, 1, 1, true},
                             {2, 1, 7},
                             {4, 2, 3, true},
                             {4, 2, 4},
                             {8, 5, 5, true},
                             {8, 5, 2}}) {
    SCOPED_TRACE(sized.name());
    SampledProblem sampled = sized.problem();
    const kernels::Range range{7, 9001};
    const Vector with_hessian = wide_sums(sampled, range);
    const Vector wanted = assemble_gradient(sampled, with_hessian);
    sampled.job.shape.hessian = false;
    const Vector mixed = sum_range(backend(), sampled, range);
    EXPECT_NEAR(mixed(0), with_hessian(0), 2e-5 * with_hessian(0));
    EXPECT_TRUE(near(assemble_gradient(sampled, mixed), wanted, 2e-5 * wanted.norm()));
  }
}

TEST_P(EveryBackend, ARangeGivesTheSameBitsAloneAndAmongOthers) {
  std::vector<kernels::Range> ranges{{9, 0}, {0, 9000}, {1ULL << 32, 8193}, {5, 1}, {3, 300}};
  for (std::uint64_t b = 0; b < 17; ++b) ranges.push_back({b << 20, 2040 + b});
  for (const auto& path : every_path()) {
    SCOPED_TRACE(path.first);
    const Matrix sums = sum_ranges(backend(), path.second, ranges);
    for (Index b = 0; b < sums.cols(); ++b)
      EXPECT_TRUE(near(sum_range(backend(), path.second, ranges[b]), sums.col(b), 0)) << b;
  }
}

/// The loss, the gradient and gg entry by entry, on a few samples of each kind of job. The staged
/// sizes lie on both sides of a GPU's tiles, and the counts on both sides of its steps and groups.
TEST_P(EveryBackend, EveryKernelSumsItsThinProductsIntoTheRightPlaces) {
  auto paths = every_path();
  for (const Sized& sized : {Sized{7, 1, 9, true}, {9, 8, 2, true}, {17, 9, 3, true}, {8, 5, 5}}) {
    for (const bool wide : {false, true}) {
      SampledProblem sampled = sized.problem();
      sampled.job.shape.hessian = sized.dim == 8;
      sampled.job.double_precision = wide;
      paths.emplace_back(sized.name().GetString(), sampled);
    }
  }
  const std::vector<kernels::Range> ranges{{3, 127}, {1000, 129}, {5000, 2049}};
  for (const auto& path : paths) {
    SCOPED_TRACE(path.first);
    const kernels::SumLayout layout(path.second.job.shape);
    const Index d = path.second.job.shape.latent;
    const double tolerance = path.second.job.double_precision ? 1e-13 : 2e-5;
    const Matrix sums = sum_ranges(backend(), path.second, ranges);
    for (Index b = 0; b < sums.cols(); ++b) {
      const Vector wanted = wide_sums(path.second, ranges[b]);
      const auto parts = [&](const Vector& all) {
        const Matrix gg = unflatten(all.data() + layout.gg, d, d).triangularView<Eigen::Lower>();
        return std::vector<Vector>{all.head(1), all.segment(layout.p, layout.gradient - layout.p),
                                   all.segment(layout.gradient, layout.gg - layout.gradient),
                                   gg.reshaped()};
      };
      const std::vector<Vector> found = parts(sums.col(b));
      for (std::size_t i = 0; const Vector& part : parts(wanted))
        EXPECT_LE((found[i++] - part).norm(), tolerance * part.norm()) << b << " " << i;
    }
  }
}

/// A fused subtraction would leave the rounding error of V g, which at d = 1 is a single product.
TEST_P(EveryBackend, TheResidualAtTheTruthIsExactlyZero) {
  for (const Sized& sized :
       {Sized{1, 1, 2}, {2, 1, 2}, {2, 1, 7}, {5, 1, 3}, {8, 5, 5}, {9, 3, 2}}) {
    Problem problem = mixture(sized.dim, sized.latent, sized.modes);
    problem.model.basis = problem.data.basis;
    SampledProblem sampled(problem, {});
    for (const int kind : {0, 1, 2, 3}) {
      sampled.job.double_precision = kind % 2 == 1;
      sampled.job.shape.hessian = kind < 2;
      EXPECT_EQ(sum_range(backend(), sampled, {0, 200})(kernels::SumLayout::loss), 0)
          << sized.name() << " " << kind;
    }
  }
}

TEST_P(BestBackend, ARangeLongerThanAChunkLosesNothing) {
  const SampledProblem sampled = Sized{3, 1, 2}.problem();
  const std::vector<kernels::Range> ranges{{0, 5000}, {9, (1 << 20) + 4099}, {77, 5000}};
  const Matrix sums = sum_ranges(backend(), sampled, ranges);
  for (Index b = 0; b < sums.cols(); ++b) {
    const Vector wanted = wide_sums(sampled, ranges[b]);
    EXPECT_TRUE(near(sums.col(b), wanted, 2e-5 * wanted.norm())) << b;
  }
}

/// On a GPU, sixteen ranges of two slabs overfill the buffer that receives the slabs.
TEST_P(BestBackend, SumsLargerThanABufferPassThroughItInParts) {
  const SampledProblem sampled = Sized{130, 11, 2}.problem();
  std::vector<kernels::Range> ranges;
  for (std::uint64_t b = 0; b < 16; ++b) ranges.push_back({100 * b, b == 9 ? 2100 : 3 + b});
  const Matrix sums = sum_ranges(backend(), sampled, ranges);
  for (const Index b : {0, 9, 15})
    expect_rows_match(sums.col(b), wide_sums(sampled, ranges[b]), sampled.job.shape);
}

}  // namespace
}  // namespace warmstart::test
