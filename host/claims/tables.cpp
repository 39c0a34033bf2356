// The paper's Tables 2 to 4. They state no t, means, sample count or rule for making v a matrix, so
// their digits cannot be matched. These take t = 2 and, for d > 1, the means 4 e_k.
#include <array>

#include "host/claims/lab.hpp"

namespace warmstart::claims {
namespace {

/// For v = 0.07, 0.2, 0.3 and 0.5: the smallest eigenvalue in pretraining and in few-shot training,
/// each followed by the second smallest.
using Published = std::array<std::array<const char*, 4>, 4>;

/// How the number v becomes a basis. Both give columns of the same length.
enum class Reading {
  kConstant,  // every entry is v, so the rank is 1
  kFullRank,  // v sqrt(D) times the first d columns of the identity
};

Problem point_of(double v, Index dim, Index latent, Reading reading) {
  Problem problem = paper(v, Law::kSubspace, dim);
  if (latent == 1) return problem;
  const Matrix unit = reading == Reading::kConstant
                          ? Matrix(Matrix::Ones(dim, latent))
                          : std::sqrt(static_cast<double>(dim)) * Matrix::Identity(dim, latent);
  problem.data.basis = kTruth * unit;
  problem.data.means = kMean * Matrix::Identity(latent, latent);
  problem.model = {v * unit, problem.data.means, {}};
  return problem;
}

/// Adds a reading's figures, and returns how many of the eight smallest eigenvalues clearly have
/// the published sign.
int add_reading(const Lab& lab, Index dim, Index latent, Reading reading,
                const Published& published, Claim& claim) {
  constexpr std::array kValues{0.07, 0.2, 0.3, 0.5};
  int matches = 0;
  for (std::size_t row = 0; row < kValues.size(); ++row) {
    Problem problem = point_of(kValues[row], dim, latent, reading);
    for (const bool all : {true, false}) {
      problem.model.free.means = all;
      const HessianResult result = lab.exact(problem);
      // The paper differentiates by the means at time t.
      Vector scales = Vector::Constant(result.gradient.size(), std::exp(kTime));
      scales.head(dim * latent).setOnes();
      const Vector values =
          eigenvalues(scales.asDiagonal() * result.dense(result.hessian) * scales.asDiagonal());
      const double error =
          figure_of("", result.hessian.smallest).error * std::pow(scales.maxCoeff(), 2);
      const std::size_t column = all ? 0 : 2;
      for (int i = 0; i < 2; ++i) {
        claim.figures.push_back({fmt::format("v = {}, {}, eigenvalue {}{}", kValues[row],
                                             all ? "pretraining" : "few-shot", i + 1,
                                             reading == Reading::kFullRank ? ", full rank" : ""),
                                 published[row][column + i], values(i), error});
      }
      const double sign = published[row][column][0] == '-' ? -1 : 1;
      matches += clearly_above({"", "", sign * values(0), error}) ? 1 : 0;
    }
  }
  return matches;
}

Claim table(const Lab& lab, const char* name, Index dim, Index latent, const Published& published) {
  Claim claim{name,
              fmt::format("At D = {}, d = {}, pretraining has a negative eigenvalue and few-shot "
                          "training has none{}.",
                          dim, latent, published[0][2][0] == '-' ? ", except at v = 0.07" : "")};
  const int constant = add_reading(lab, dim, latent, Reading::kConstant, published, claim);
  if (latent == 1) {
    claim.verdict = fmt::format("{}: {} of the 8 signs match, and the digits cannot be compared",
                                holds_if(constant == 8), constant);
    return claim;
  }
  const int full = add_reading(lab, dim, latent, Reading::kFullRank, published, claim);
  claim.verdict = fmt::format(
      "{} for a full-rank basis, where {} of the 8 signs match; {} for a constant one, where {} do",
      holds_if(full == 8), full, holds_if(constant == 8), constant);
  return claim;
}

}  // namespace

Claim table_2(const Lab& lab) {
  return table(lab, "Table 2", 8, 5,
               {{{"-2.8e-2", "-2.7e-2", "2.5e-4", "1.5e-3"},
                 {"-7.1e-3", "-6.9e-3", "0.033", "0.034"},
                 {"-2.6e-2", "-2.1e-2", "0.0738", "0.076"},
                 {"-2.5e-2", "-1.5e-2", "0.206", "0.211"}}});
}

Claim table_3(const Lab& lab) {
  return table(lab, "Table 3", 16, 1,
               {{{"-0.0013", "0.0015", "0.0007", "0.0016"},
                 {"-0.01", "0.008", "0.008", "0.0083"},
                 {"-0.027", "0.012", "0.0126", "0.0133"},
                 {"-0.057", "0.013", "0.0134", "0.0151"}}});
}

Claim table_4(const Lab& lab) {
  return table(lab, "Table 4", 4, 2,
               {{{"-0.0002", "-0.0002", "-7.5e-5", "1.24e-7"},
                 {"-0.0014", "-0.0008", "1.18e-5", "1.29e-5"},
                 {"-0.0061", "-0.0047", "2.67e-5", "2.86e-5"},
                 {"-0.0276", "-0.0264", "7.42e-5", "7.89e-5"}}});
}

}  // namespace warmstart::claims
