// The paper's Tables 2 to 4. They state no t, means, sample count or rule for making v a matrix, so
// their digits cannot be matched. These take t = 2, constant matrices and, for d > 1, means 4 e_k.
#include <array>

#include "host/claims/lab.hpp"

namespace warmstart::claims {
namespace {

/// For v = 0.07, 0.2, 0.3 and 0.5: the smallest eigenvalue in pretraining and in few-shot training,
/// each followed by the second smallest.
using Published = std::array<std::array<const char*, 4>, 4>;

Claim table(const Lab& lab, const char* name, Index dim, Index latent, const Published& published) {
  Claim claim{name,
              fmt::format("At D = {}, d = {}, pretraining has a negative eigenvalue and few-shot "
                          "training has none.",
                          dim, latent),
              {},
              ""};
  constexpr std::array kValues{0.07, 0.2, 0.3, 0.5};
  int pretraining_misses = 0;
  int fewshot_misses = 0;
  int fewshot_zeros = 0;
  for (std::size_t row = 0; row < kValues.size(); ++row) {
    Problem problem = paper(kValues[row], Law::kSubspace, dim);
    if (latent > 1) {
      problem.data.basis.setConstant(dim, latent, kTruth);
      problem.data.means = kMean * Matrix::Identity(latent, latent);
      problem.model = {Matrix::Constant(dim, latent, kValues[row]), problem.data.means, {}};
    }
    for (const Free free : {Free::kAll, Free::kBasis}) {
      problem.model.free = free;
      const HessianResult result = lab.exact(problem);
      // The paper differentiates by the means at time t.
      Vector scales = Vector::Constant(result.gradient.size(), std::exp(kTime));
      scales.head(dim * latent).setOnes();
      const Vector values =
          eigenvalues(scales.asDiagonal() * result.dense(result.hessian) * scales.asDiagonal());
      const double error =
          figure_of("", result.hessian.smallest).error * std::pow(scales.maxCoeff(), 2);
      const bool all = free == Free::kAll;
      for (int i = 0; i < 2; ++i) {
        claim.figures.push_back({fmt::format("v = {}, {}, eigenvalue {}", kValues[row],
                                             all ? "pretraining" : "few-shot", i + 1),
                                 published[row][(all ? 0 : 2) + i], values(i), error});
      }
      if (all && values(0) >= -error) ++pretraining_misses;
      if (!all && values(0) < -error && published[row][2][0] != '-') ++fewshot_misses;
      if (!all && std::abs(values(0)) <= error) ++fewshot_zeros;
    }
  }
  claim.verdict = pretraining_misses + fewshot_misses == 0
                      ? "holds in its signs, though the digits cannot be compared"
                      : fmt::format(
                            "fails in our setting: the sign differs in {} of 4 pretraining rows "
                            "and {} of 4 few-shot rows",
                            pretraining_misses, fewshot_misses);
  if (fewshot_zeros > 0)
    claim.verdict += fmt::format("; in {} few-shot rows the smallest eigenvalue is 0, not positive",
                                 fewshot_zeros);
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
