// The loss of random features as a function of their readout, and the moments behind it.
#pragma once

#include "host/models/score/integrand.hpp"
#include "warmstart/problem.hpp"

namespace warmstart {

/// A point is the readout, row by row. It works in float64 unless the options ask otherwise,
/// because the second moment's eigenvalues span many decades.
class FeatureObjective final : public Objective {
 public:
  FeatureObjective(Workers workers, const Problem& problem, const EstimateOptions& estimate);

  [[nodiscard]] std::vector<Block> blocks() const override {
    return {{"readout", dim() * width()}};
  }
  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
  Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm) override;
  [[nodiscard]] Precision precision() const override;
  [[nodiscard]] bool importance() const { return job_.importance.any(); }

  /// The first order at a point, and the Hessian's block 2 E[phi phi'], from the same samples.
  struct Quadratic {
    FirstOrder at;
    Matrix hessian;
    std::uint64_t samples;
  };

  /// The caller may checkpoint `sums`, which ends early if `enough` says so.
  Quadratic expand(const Vector& point, const Draws& draws, Summation& sums,
                   const std::function<bool()>& enough = {});

  /// At each column of `points`, on the same draws.
  std::vector<Measured> losses(const Matrix& points, const Draws& draws);

  /// U'(2 E[phi phi'])U in each batch.
  std::vector<Matrix> projections(const Matrix& u, const Draws& draws);

  [[nodiscard]] Index dim() const { return job_.shape.dim; }
  [[nodiscard]] Index width() const { return job_.shape.features.width; }

 private:
  /// For the readouts in the columns of `points`.
  [[nodiscard]] kernels::Job job_at(const MatrixView& points, const Draws& draws) const;
  [[nodiscard]] Batches sum(kernels::Job job, const Draws& draws) const;
  [[nodiscard]] Batches multiply(const Vector& v, const Draws& draws) const;
  [[nodiscard]] FirstOrder first_order(const Batches& batches) const;
  [[nodiscard]] double relative_rounding() const;

  Workers workers_;
  Sampler sampler_;
  kernels::Job job_;
};

}  // namespace warmstart
