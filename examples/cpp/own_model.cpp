// Least squares on inputs with variances 1 and 4, as a model of one's own. The expected Hessian has
// the eigenvalues 1 and 4, and the minimum is at (2, -1).
#include <iostream>
#include <random>
#include <warmstart/objective.hpp>

using warmstart::Draws;
using warmstart::Matrix;
using warmstart::Vector;

class Regression : public warmstart::BatchObjective {
 public:
  [[nodiscard]] std::vector<warmstart::Block> blocks() const override { return {{"weights", 2}}; }

  double batch_loss(const Vector& point, const Draws& batch, Vector& gradient) override {
    const Matrix rows = draw(batch);
    const Vector errors = rows.leftCols(2) * point - rows.col(2);
    gradient = rows.leftCols(2).transpose() * errors / rows.rows();
    return errors.cwiseAbs2().mean() / 2;
  }

  Vector batch_product(const Vector& /*point*/, const Vector& v, const Draws& batch) override {
    const Matrix x = draw(batch).leftCols(2);
    return x.transpose() * (x * v) / x.rows();
  }

 private:
  /// One sample a row: two inputs and a noisy label.
  static Matrix draw(const Draws& batch) {
    std::mt19937_64 random(batch.key());
    std::normal_distribution normal;
    Matrix rows(batch.count, 3);
    for (double& value : rows.reshaped()) value = normal(random);
    rows.col(1) *= 2;
    rows.col(2) += 2 * rows.col(0) - rows.col(1);
    return rows;
  }
};

int main() try {
  Regression model;
  const auto end = warmstart::descend(model, Vector::Zero(2), {}, {.samples = 4096});
  std::cout << "minimum " << end.point.transpose() << " after " << end.steps() << " steps\n";

  const auto at = warmstart::hessian(model, end.point, {.stop = {.relative = 0.02}});
  const warmstart::Interval& smallest = at.hessian.smallest;
  std::cout << "smallest " << smallest.value << " in [" << smallest.low.value() << ", "
            << smallest.high.value() << "]\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
