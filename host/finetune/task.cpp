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
    const double uniform = bits.mode + (bits.time - 0.5) * 0x1p-32;
    const auto offset = static_cast<Index>(uniform * static_cast<double>(total - i));
    std::swap(order[i], order[std::min(i + offset, total - 1)]);
  }
  order.resize(count);
  return order;
}

void normalize_rows(Matrix& x) {
  for (Index i = 0; i < x.rows(); ++i) {
    if (const double norm = x.row(i).blueNorm(); norm > 0) x.row(i) /= norm;
  }
}

Matrix Distribution::rows(Index count, const Draw& draw, kernels::Purpose purpose,
                          std::uint64_t skip) const {
  const Vector& variances = covariance.values();
  const Matrix normals =
      random_normal(count, variances.size(), draw.seed, purpose, draw.first() + skip);
  Matrix x = covariance.from_eigenbasis(variances.cwiseSqrt().asDiagonal() * normals.transpose())
                 .transpose();
  if (normalize) normalize_rows(x);
  return x;
}

Sample Task::pick(const std::vector<Index>& chosen) const {
  Sample picked{(*rows)(chosen, Eigen::indexing::all), {}};
  picked.y = labels ? Vector((*labels)(chosen)) : Vector(picked.x * target.value());
  return picked;
}

Sample Task::sample(Index count, const Draw& draw) const {
  Sample drawn;
  if (rows && count < rows->rows()) {
    drawn = pick(random_rows(rows->rows(), count, draw));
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

bool Task::noiseless(const Sample& drawn) const {
  if (!target) return false;
  const Vector clean = drawn.x * *target;
  return (drawn.y - clean).norm() <= 1e-9 * clean.norm();
}

std::optional<double> Task::risk(const Vector& predictor) const {
  if (!target || own_covariance) return std::nullopt;
  return covariance->quadratic(predictor - *target);
}

}  // namespace warmstart::finetune
