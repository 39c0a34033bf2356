#include "host/finetune/task.hpp"

#include <numeric>

#include "host/numerics/random.hpp"

namespace warmstart::finetune {

std::vector<Index> random_rows(Index total, Index count, const Draw& draw) {
  std::vector<Index> order(total);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = 0; i < count; ++i) {
    const kernels::Choices bits =
        kernels::draw_on_host(draw.seed, kernels::Purpose::kRowOrder, draw.first() + i, {});
    // Two draws of 32 bits make one uniform number that is fine enough for any number of rows.
    const double uniform = bits.mode + (bits.time - 0.5) * 0x1p-32;
    const auto offset = static_cast<Index>(uniform * static_cast<double>(total - i));
    std::swap(order[i], order[std::min(i + offset, total - 1)]);
  }
  order.resize(count);
  return order;
}

Matrix unit_rows(Matrix x) {
  for (Index i = 0; i < x.rows(); ++i) {
    if (const double norm = x.row(i).blueNorm(); norm > 0) x.row(i) /= norm;
  }
  return x;
}

Matrix Distribution::rows(Index count, const Draw& draw, kernels::Purpose purpose,
                          std::uint64_t skip) const {
  const Vector& variances = covariance.values();
  const Matrix normals =
      random_normal(count, variances.size(), draw.seed, purpose, draw.first() + skip);
  Matrix x = covariance.from_eigenbasis(variances.cwiseSqrt().asDiagonal() * normals.transpose())
                 .transpose();
  return normalize ? unit_rows(std::move(x)) : x;
}

Sample Task::sample(Index count, const Draw& draw) const {
  Sample drawn;
  if (rows && count < rows->rows()) {
    const std::vector<Index> chosen = random_rows(rows->rows(), count, draw);
    drawn.x = (*rows)(chosen, Eigen::indexing::all);
    drawn.y = labels ? Vector((*labels)(chosen)) : Vector(drawn.x * target.value());
  } else {
    drawn.x = rows ? *rows : distribution->rows(count, draw, kernels::Purpose::kInputs);
    drawn.y = labels ? *labels : Vector(drawn.x * target.value());
  }
  if (noise > 0) {
    drawn.y +=
        noise * random_normal(count, 1, draw.seed, kernels::Purpose::kLabelNoise, draw.first());
  }
  return drawn;
}

bool Task::has_unit_inputs() const {
  constexpr double kLengthTolerance = 1e-3;  // allows for rows that were saved as short text
  if (!rows) return distribution->normalize;
  return ((rows->rowwise().norm().array() - 1).abs() < kLengthTolerance).all();
}

std::shared_ptr<const Distribution> Task::gaussian_inputs() const {
  return std::make_shared<Distribution>(Distribution{*covariance, has_unit_inputs()});
}

bool Task::noiseless(const Sample& drawn) const {
  constexpr double kLabelTolerance = 1e-9;
  if (!target) return false;
  const Vector clean = drawn.x * *target;
  return (drawn.y - clean).norm() <= kLabelTolerance * clean.norm();
}

std::optional<double> Task::risk(const Vector& predictor) const {
  if (!target || own_covariance) return std::nullopt;
  return covariance->quadratic(predictor - *target);
}

Matrix OtherInputs::rows(const Task& task, const Draw& draw, Index skip, Index most) const {
  const Index taken = std::min(most, count - skip);
  if (taken == 0) return {};
  if (given) return given->middleRows(skip, taken);
  if (distribution) return distribution->rows(taken, draw, purpose, skip);
  const std::vector<Index> order = random_rows(task.rows->rows(), first_spare + skip + taken, draw);
  return (*task.rows)(std::vector(order.end() - taken, order.end()), Eigen::indexing::all);
}

}  // namespace warmstart::finetune
