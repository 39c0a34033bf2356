// The defaults of Objective, and the batches of BatchObjective.
#include "warmstart/objective.hpp"
#include "host/bad_input.hpp"
#include "host/estimate/batches.hpp"
#include "host/estimate/group_means.hpp"

namespace warmstart {
namespace {

/// SplitMix64's finaliser, which is one to one.
std::uint64_t mixed_bits(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// `visit` gets each batch's number, its draws and its share of the samples.
template <class Visit>
void for_each_batch(const Draws& draws, const Visit& visit) {
  if (draws.count < kBatches)
    throw bad_input("{} samples do not fill 16 batches; draw more", draws.count);
  for (int b = 0; b < kBatches; ++b) {
    if (draws.progress) draws.progress(static_cast<double>(b) / kBatches);
    const kernels::Range range = even_share({draws.first, draws.count}, kBatches, b);
    visit(b, Draws{.seed = draws.seed, .first = range.first, .count = range.count},
          static_cast<double>(range.count) / static_cast<double>(draws.count));
  }
}

void require_size(const Vector& values, const Vector& point, const char* name) {
  if (values.size() == point.size()) return;
  throw bad_input("the model's {} has {} entries; give one for each of the {} parameters", name,
                  values.size(), point.size());
}

}  // namespace

std::uint64_t Draws::key() const {
  return mixed_bits(mixed_bits(seed + 0x9E3779B97F4A7C15) + first);
}

bool FirstOrder::finite() const {
  return std::isfinite(loss) && gradient.allFinite() && moments.allFinite();
}

std::optional<Matrix> Objective::whole_hessian(const Vector& point, const Draws& draws) {
  const Products times = products(point, draws);
  const Matrix forbidden = normals(point);
  Matrix whole(point.size(), point.size());
  for (Index j = 0; j < point.size(); ++j)
    whole.col(j) =
        without(forbidden, times(without(forbidden, Vector::Unit(point.size(), j))).mean);
  return (whole + whole.transpose()) / 2;
}

Vector Objective::moved(const Vector& point, const Vector& move) const { return point + move; }
Matrix Objective::normals(const Vector& point) { return Matrix::Zero(point.size(), 0); }
Matrix Objective::symmetries(const Vector& point) { return Matrix::Zero(point.size(), 0); }

Rounding Objective::rounding(const Vector& point, const FirstOrder& at, double hessian_norm) {
  return {.loss = kDoubleRounding * std::abs(at.loss),
          .gradient = kDoubleRounding * hessian_norm * point.norm(),
          .hessian = kDoubleRounding * hessian_norm};
}

FirstOrder BatchObjective::evaluate(const Vector& point, const Draws& draws) {
  GroupMeans means(point.size());
  for_each_batch(draws, [&](int /*number*/, const Draws& batch, double share) {
    Vector gradient = Vector::Zero(point.size());
    const double loss = batch_loss(point, batch, gradient);
    require_size(gradient, point, "gradient");
    means.add(loss, gradient, share);
  });
  return means.first_order();
}

Objective::Products BatchObjective::products(const Vector& point, const Draws& draws) {
  return [this, point, draws](const Vector& v) {
    HessianProduct product{.mean = Vector::Zero(v.size()), .quotients = Vector(kBatches)};
    for_each_batch(draws, [&](int number, const Draws& batch, double share) {
      const Vector part = batch_product(point, v, batch);
      require_size(part, point, "product");
      product.mean += share * part;
      product.quotients(number) = v.dot(part);
    });
    return product;
  };
}

}  // namespace warmstart
