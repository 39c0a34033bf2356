// The products of a matrix-free run, as its checkpoints hold them.
#pragma once

#include "host/runtime/session.hpp"
#include "warmstart/objective.hpp"

namespace warmstart {

struct Product : HessianProduct {
  double mark = 0;  // stands for v

  void keep(Archive& archive) {
    archive("mean", mean);
    archive("quotients", quotients);
    archive("mark", mark);
  }
};

/// Lanczos depends on nothing but its products, so a run resumes by replaying those that it had.
class Journal {
 public:
  explicit Journal(const RunOptions& run)
      : recording_(checkpoints_of(run) != nullptr),
        resumable_(checkpoints_of(run), "matrix-free", [this](Archive& archive) {
          archive("products", products_);
          archive("clock", clock);
        }) {}

  Product apply(const Objective::Products& hessian, const Vector& v) {
    if (!recording_) {
      ++count;
      return {hessian(v)};
    }
    const double mark = v.dot(Vector::LinSpaced(v.size(), 1, 2));
    const std::size_t index = count++;
    if (index < products_.size() && products_[index].mark == mark) return products_[index];
    products_.resize(std::min(products_.size(), index));
    Product product{hessian(v), mark};
    if (static_cast<double>(count * v.size()) < kMostValues) products_.push_back(product);
    return product;
  }

  /// Whether apply() would save or replay the next product of this size.
  [[nodiscard]] bool has_room(Eigen::Index size) const {
    return recording_ && static_cast<double>((count + 1) * size) < kMostValues;
  }

  std::size_t count = 0;
  Stopwatch clock;

 private:
  static constexpr double kMostValues = 0x1p26;  // later products are not saved

  bool recording_;
  std::vector<Product> products_;
  Resumable resumable_;
};

}  // namespace warmstart
