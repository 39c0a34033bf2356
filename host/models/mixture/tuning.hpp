// The ways to tune a mixture: some subspaces frozen, an anchor at the start, and a low rank.
#pragma once

#include "host/models/mixture/objective.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// For a model whose subspaces have these widths. Throws std::invalid_argument.
void check_tuning(const Descent& descent, const std::vector<Index>& widths, Index dim,
                  const Model& settings, const std::string& table);

/// What such a descent really minimises. A point has B and C row by row if there is a rank, and
/// then the other entries of the plain point that move.
class TunedObjective final : public Objective {
 public:
  /// Keeps the reference to `plain`. C starts from the seed.
  TunedObjective(MixtureObjective& plain, const Model& start, const Descent& descent,
                 std::uint64_t seed);

  [[nodiscard]] std::vector<Block> blocks() const override;
  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
  std::optional<Matrix> whole_hessian(const Vector& point, const Draws& draws) override;
  [[nodiscard]] Vector moved(const Vector& point, const Vector& move) const override;
  Matrix normals(const Vector& point) override;
  Matrix symmetries(const Vector& point) override;
  Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm) override;
  [[nodiscard]] Precision precision() const override { return plain_.precision(); }
  void set_precision(Precision precision) override { plain_.set_precision(precision); }

  [[nodiscard]] Vector start() const;
  [[nodiscard]] Vector plain_point(const Vector& point) const;
  [[nodiscard]] double penalty(const Vector& point) const;

  /// How the plain point changes along a direction.
  [[nodiscard]] Vector pushed(const Vector& point, const Vector& direction) const;

  /// From a value for each entry of a plain point, with ones for B and C.
  [[nodiscard]] Vector kept(const Vector& values) const;

  /// These three are in full coordinates. A direction gets zeros for what is frozen.
  [[nodiscard]] LowRank low_rank_at(const Vector& point) const;
  [[nodiscard]] Vector point_of(const Model& model, const LowRank& update) const;
  [[nodiscard]] Vector lifted(const Vector& direction) const;

 private:
  [[nodiscard]] Index factor_entries() const { return rank_ * (rows_ + std::ssize(columns_)); }
  [[nodiscard]] auto b_of(const Vector& v) const { return RowMatrix::Map(v.data(), rows_, rank_); }
  [[nodiscard]] auto c_of(const Vector& v) const {
    return RowMatrix::Map(v.data() + rows_ * rank_, rank_, std::ssize(columns_));
  }
  [[nodiscard]] Vector packed(const RowMatrix& b, const RowMatrix& c, const Vector& plain) const;
  [[nodiscard]] Vector unpacked(Vector plain, const Matrix& update, const Vector& v) const;
  [[nodiscard]] Matrix moving_columns(const Vector& plain) const;

  [[nodiscard]] Vector pulled(const Vector& point, const Vector& gradient) const;
  [[nodiscard]] Vector bent(const Vector& direction, const Vector& gradient) const;
  [[nodiscard]] Vector anchor_slope(const Vector& plain) const;
  [[nodiscard]] Vector anchor_product(const Vector& plain, const Vector& move) const;
  [[nodiscard]] Matrix within_reach(const Vector& point, const Matrix& directions) const;

  MixtureObjective& plain_;
  Vector origin_;  // the plain point at the start
  double anchor_;
  Index rank_;
  bool decays_;                 // weight decay is part of the loss
  Index rows_, width_;          // of the basis, in the sampled coordinates
  std::vector<Index> columns_;  // of the basis, that BC moves
  std::vector<Index> places_;   // in the plain point, of the other entries that move
  Matrix first_c_;
};

/// Fills the row's eigenvalues with those of the tuned problem in full coordinates. `problem` has
/// the phase's first model, and `now` and `update` are the point.
void measure_tuned_ends(const Workers& workers, const Problem& problem, const Descent& descent,
                        EstimateOptions estimate, int threads, const Model& now,
                        const LowRank& update, const Draws& unseen, HistoryRow& row);

}  // namespace warmstart
