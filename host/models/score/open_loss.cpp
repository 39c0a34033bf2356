#include "host/models/score/open_loss.hpp"

#include "host/bad_input.hpp"
#include "host/models/score/integrand.hpp"

namespace warmstart {

OpenLoss::OpenLoss(std::unique_ptr<Objective> objective, Vector start,
                   std::function<Model(const Vector&)> model_at, const EstimateOptions& estimate)
    : objective_(std::move(objective)),
      start_(std::move(start)),
      model_at_(std::move(model_at)),
      estimate_(estimate) {}

void OpenLoss::check(const Vector& values, const char* name) const {
  if (values.size() != start_.size()) {
    throw bad_input("{} has {} entries; give the {} free parameters, as `point` has them", name,
                    values.size(), start_.size());
  }
  if (!values.allFinite()) throw bad_input("{} holds NaN or an infinity", name);
}

void OpenLoss::check(const Draws& draws) const {
  const bool sobol = sampler_for(estimate_.sampler, estimate_.samples) == Sampler::kSobol;
  if (draws.count < 1 || draws.count > (sobol ? kMostSobolSamples : std::uint64_t{1} << 59))
    throw bad_input("samples is {}; give 1 or more{}", draws.count,
                    sobol ? ", and no more than the Sobol sequences have" : "");
}

Model OpenLoss::model_at(const Vector& point) const {
  check(point, "the point");
  return model_at_(point);
}

FirstOrder OpenLoss::evaluate(const Vector& point, const Draws& draws) {
  return objective_->evaluate(point, draws);
}

std::function<Vector(const Vector&)> OpenLoss::products(const Vector& point, const Draws& draws) {
  return [all = objective_->products(point, draws)](const Vector& v) { return all(v).mean; };
}

std::pair<double, Vector> OpenLoss::loss_and_gradient(const Vector& point, const Draws& draws) {
  check(draws);
  check(point, "the point");
  FirstOrder at = evaluate(point, draws);
  if (!at.finite())
    throw std::runtime_error(
        "the loss overflows at this point; scale it down, or use estimate.precision = \"double\"");
  return {at.loss, std::move(at.gradient)};
}

Vector OpenLoss::product(const Vector& point, const Vector& v, const Draws& draws) {
  check(point, "the point");
  check(v, "the vector");
  check(draws);
  if (!product_ || prepared_ != std::tie(point, draws.seed, draws.count)) {
    product_ = products(point, draws);
    prepared_ = {point, draws.seed, draws.count};
  }
  Vector result = product_(v);
  if (!result.allFinite())
    throw std::runtime_error("the product overflows; scale the point or the vector down");
  return result;
}

}  // namespace warmstart
