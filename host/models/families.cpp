#include "host/models/families.hpp"

#include "host/bad_input.hpp"
#include "host/models/features/family.hpp"
#include "host/models/mixture/family.hpp"
#include "host/models/score/generate.hpp"
#include "kernels/blas.hpp"

namespace warmstart {

const std::vector<const Family*>& families() {
  static const std::vector all{&feature_family(), &mixture_family()};
  return all;
}

const Family& family_of(const Model& model) {
  return **std::ranges::find_if(families(),
                                [&](const Family* family) { return family->holds(model); });
}

HessianResult hessian(const Problem& problem, const EstimateOptions& estimate,
                      const RunOptions& run) {
  const kernels::SerialBlas serial;
  const Family& family = family_of(problem.model);
  family.validate(problem, estimate);  // before a back end is opened
  return family.hessian(workers_for(estimate, run), problem, estimate, run);
}

TrainResult train(const Problem& problem, const Descent& descent, const EstimateOptions& estimate,
                  const RunOptions& run) {
  return family_of(problem.model)
      .train(workers_for(estimate, run), problem, descent, estimate, run);
}

Matrix sample_model(const Model& model, const Reverse& reverse, std::int64_t count,
                    std::uint64_t seed, const RunOptions& run) {
  return sample_model(family_of(model), model, reverse, count, seed, run);
}

Matrix model_score(const Model& model, const Vector& center, const Matrix& x, const Vector& t) {
  const Family& family = family_of(model);
  family.validate(model);
  if (x.cols() != family.dim(model)) {
    throw bad_input("x has {} columns; give one point of dimension {} a row", x.cols(),
                    family.dim(model));
  }
  if (t.size() != 1 && t.size() != x.rows())
    throw bad_input("t has {} entries; give one time, or one for each of the {} rows of x",
                    t.size(), x.rows());
  if (!x.allFinite()) throw bad_input("x holds NaN or an infinity; give finite points");
  if (!t.allFinite() || (t.array() <= 0).any()) throw bad_input("t must be finite and above 0");

  const Score score = family.score(model);
  constexpr Index kRows = 1024;
  Matrix scores(x.rows(), x.cols());
  for (Index first = 0, rows = 0; first < x.rows(); first += rows) {
    rows = t.size() == 1 ? std::min(kRows, x.rows() - first) : 1;
    const Level level = Level::at(t(t.size() == 1 ? 0 : first));
    Matrix y = x.middleRows(first, rows).transpose();
    if (center.size() > 0) y.colwise() -= level.decay * center;
    scores.middleRows(first, rows) = score(y, level).transpose();
  }
  if (!scores.allFinite())
    throw std::runtime_error("the score overflows; scale x down, or raise t");
  return scores;
}

}  // namespace warmstart
