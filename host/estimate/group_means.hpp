// A loss and its gradient over 16 groups of samples, by Welford's update, so that none is kept.
#pragma once

#include "host/estimate/batches.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

class GroupMeans {
 public:
  explicit GroupMeans(Index size) : mean_(Vector::Zero(size + 1)), squares_(mean_) {}

  /// `weight` is in proportion to the group's samples.
  void add(double loss, const Vector& gradient, double weight) {
    const Vector offset = (Vector(mean_.size()) << gradient, loss).finished() - mean_;
    seen_ += weight;
    mean_ += weight / seen_ * offset;
    squares_ += weight * (1 - weight / seen_) * offset.cwiseAbs2();
  }

  /// The errors are multiplied by `widening`.
  [[nodiscard]] FirstOrder first_order(double widening = 1) const {
    const Index size = mean_.size() - 1;
    const Vector errors = widening * (squares_ / (seen_ * (kBatches - 1))).cwiseSqrt();
    return {.loss = mean_(size),
            .loss_error = errors(size),
            .gradient = mean_.head(size),
            .gradient_error = errors.head(size)};
  }

 private:
  Vector mean_, squares_;  // of the gradient, with the loss after it
  double seen_ = 0;
};

}  // namespace warmstart
