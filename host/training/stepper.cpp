#include "host/training/stepper.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "host/numerics/random.hpp"

namespace warmstart {
namespace {

constexpr int kFirstIterations = 12;
constexpr int kMostHalvings = 40;
constexpr double kDivergence = 1e6;  // times the first loss

/// Curvature and rounding change fastest at the start.
bool time_to_measure(std::int64_t step) {
  return step % 16 == 0 || std::has_single_bit(static_cast<std::uint64_t>(step));
}

bool time_to_adapt(std::int64_t step) {
  return step > 0 && (step % 64 == 0 || std::has_single_bit(static_cast<std::uint64_t>(step)));
}

}  // namespace

Stepper::Stepper(const DescentContext& context, Vector start)
    : context_(context), objective_(context.objective), descent_(context.descent) {
  DescentState& s = state_;
  s.point = std::move(start);
  context.guide.adapt(s.point);
  s.at = context_.evaluate(s.point, 0);
  if (!s.at.finite()) move_to_double();
  if (!s.at.finite()) {
    throw std::runtime_error("the loss overflows at the start; " + context.guide.overflow_remedy);
  }
  s.first_loss = start_size_ = s.at.loss;
  // A loss that can be negative may start at zero, so the first step's change stands in for its
  // size.
  if (s.at.loss <= 0)
    start_size_ = -s.at.loss + descent_.step_size.value_or(0) * (s.at.gradient.squaredNorm() +
                                                                 s.at.gradient_error.squaredNorm());
  // A bad start can have any gradient, so the problem's own scale caps the automatic tolerance.
  const DescentGuide::Scale scale = context.guide.scale(context.draws(0));
  scale_ = scale.loss;
  constexpr double kGradientFall = 1e-6;
  s.tolerance =
      descent_.tolerance.value_or(kGradientFall * std::fmin(s.at.gradient.norm(), scale.gradient));
  s.stiffest = random_normal(s.point.size(), 1, 0, kernels::Purpose::kDirections).normalized();
  s.rounding = objective_.rounding(s.point, s.at, 0);
  check_stop();
}

/// The tolerance is not saved, since it follows from the start.
void DescentState::keep(Archive& archive) {
  archive("double", in_double);
  archive("step", step);
  archive("point", point);
  archive("loss", at.loss);
  archive("loss_error", at.loss_error);
  archive("gradient", at.gradient);
  archive("gradient_error", at.error_norm);
  archive("moments", at.moments);
  archive("step_size", step_size);
  archive("first_loss", first_loss);
  archive("stiffest", stiffest);
  archive("curvature", curvature);
  archive("damping", damping);
  archive("loss_rounding", rounding.loss);
  archive("gradient_rounding", rounding.gradient);
  floor.keep(archive);
  inertia.keep(archive);
  archive.if_present("adapted_at", adapted_at);
}

void Stepper::restore(DescentState state) {
  state_ = std::move(state);
  if (state_.in_double) objective_.set_precision(Precision::kDouble);
  if (state_.adapted_at.size() > 0) context_.guide.adapt(state_.adapted_at);
}

void Stepper::return_to(const BestStep& best, double step_size) {
  state_.step = best.step;
  state_.point = best.point;
  state_.step_size = step_size;
  state_.at = context_.evaluate(best.point, samples_of(best.step));
  state_.stop = Stop::kBest;
}

std::uint64_t Stepper::samples_of(std::int64_t step) const {
  return descent_.fresh_samples ? step * context_.estimate.samples : 0;
}

bool Stepper::move_to_double() {
  if (context_.estimate.precision != Precision::kAuto ||
      objective_.precision() == Precision::kDouble)
    return false;
  objective_.set_precision(Precision::kDouble);
  if (objective_.precision() != Precision::kDouble) return false;
  state_.in_double = true;
  state_.at = context_.evaluate(state_.point, samples_of(state_.step));
  return true;
}

/// Power iteration on differences of gradients over the same samples, so it needs no Hessian.
void Stepper::measure_curvature(int iterations) {
  DescentState& s = state_;
  constexpr double kDifferenceStep = 1e-3;
  const double length = kDifferenceStep * context_.guide.length(s.point);
  for (int i = 0; i < iterations; ++i) {
    const Evaluation near =
        context_.evaluate(objective_.moved(s.point, length * s.stiffest), samples_of(s.step));
    if (!near.finite()) return;
    const Vector bend = (near.gradient - s.at.gradient) / length;
    if (!bend.allFinite() || bend.norm() == 0) return;
    s.curvature = bend.norm();
    s.stiffest = bend / s.curvature;
  }
}

double Stepper::final_curvature() {
  measure_curvature(kFirstIterations);
  return state_.curvature;
}

void Stepper::step() {
  DescentState& s = state_;
  // On fixed samples the loss must stay one function.
  if (context_.noisy() && time_to_adapt(s.step) && context_.guide.adapt(s.point)) {
    s.adapted_at = s.point;
    s.at = context_.evaluate(s.point, samples_of(s.step));
  }
  if (time_to_measure(s.step)) {
    if (!descent_.step_size) measure_curvature(s.step == 0 ? kFirstIterations : 2);
    s.damping = std::min(1.0, 2 * s.damping);
    s.rounding = objective_.rounding(s.point, s.at, s.curvature);
  }
  if (descent_.step_size) {
    fixed_step(*descent_.step_size);
  } else {
    guarded_step();
  }
}

Move Stepper::move_of(double step_size) const {
  const DescentState& s = state_;
  return next_move(context_, s.inertia, s.step + 1, s.point, s.at.gradient, step_size);
}

/// Steps by 1 / curvature. While the loss rises by more than its own error, it first drops any
/// momentum, and then halves the step.
void Stepper::guarded_step() {
  DescentState& s = state_;
  // Momentum that points uphill can carry the run into another basin, and noise may hide the rise.
  // Only that part goes: noise along the steep directions must not stop the flat ones.
  if (Vector& velocity = s.inertia.velocity; velocity.size() > 0) {
    if (const double along = velocity.dot(s.at.gradient); along < 0)
      velocity -= along / s.at.gradient.squaredNorm() * s.at.gradient;
  }
  // Where the loss is nearly flat, its curvature says nothing about a long step.
  const double longest = 0.5 * context_.guide.length(s.point);
  const double slope = s.at.gradient.norm();
  const double full = slope == 0 ? 0 : 1 / std::max(s.curvature, slope / longest);
  const double slack =
      s.rounding.loss + (context_.noisy() || context_.guide.exact ? 6 * s.at.loss_error : 0);
  const std::uint64_t samples = samples_of(s.step + 1);
  double here = s.at.loss;
  for (int halvings = 0; halvings < kMostHalvings; ++halvings) {
    Move move = move_of(s.damping * full);
    Vector point = objective_.moved(s.point, move.by);
    Evaluation at = context_.evaluate(point, samples);
    // The rise may come from the new samples, so compare on the same ones before halving.
    if (halvings == 0 && context_.noisy() && !(at.loss <= here + slack)) {
      here = context_.evaluate(s.point, samples).loss;
    }
    if (at.finite() && at.loss <= here + slack) {
      accept(std::move(point), std::move(move.after), std::move(at), s.damping * full);
      return;
    }
    if (s.inertia.velocity.size() == 0) s.damping /= 2;
    s.inertia = {};
  }
  s.damping = 1;
  if (!move_to_double()) s.stop = Stop::kRounding;
}

void Stepper::fixed_step(double step_size) {
  DescentState& s = state_;
  Move move = move_of(step_size);
  Vector point = objective_.moved(s.point, move.by);
  std::string cause;
  try {
    Evaluation at = context_.evaluate(point, samples_of(s.step + 1));
    if (at.finite() && at.loss <= kDivergence * (start_size_ + s.rounding.loss)) {
      accept(std::move(point), std::move(move.after), std::move(at), step_size);
      return;
    }
    cause = at.finite() ? fmt::format("the loss grew from {:.3g} to {:.3g}", s.first_loss, at.loss)
                        : "the loss overflowed";
  } catch (const std::invalid_argument&) {
    if (!context_.guide.exact) throw;
    cause = "the step led where quadrature is out of reach";
  }
  s.stop = Stop::kDiverged;
  s.divergence =
      fmt::format("diverged at step {}: {}; lower step_size = {:g}, or set it to \"auto\"",
                  s.step + 1, cause, step_size);
}

void Stepper::accept(Vector point, Inertia inertia, Evaluation at, double step_size) {
  DescentState& s = state_;
  s.point = std::move(point);
  s.inertia = std::move(inertia);
  s.at = std::move(at);
  s.step_size = step_size;
  ++s.step;
  // The floor's forecast needs steps in proportion to the gradient, and Adam's are not.
  const Optimizer& optimizer = descent_.optimizer;
  if (context_.noisy() && descent_.tolerance != 0 && optimizer.kind != OptimizerKind::kAdam)
    s.floor.add(context_, s.step, s.point, s.at, step_size * steady_gain(optimizer),
                samples_of(s.step));
  check_stop();
}

void Stepper::check_stop() {
  DescentState& s = state_;
  if (descent_.tolerance != 0) {
    const auto within_rounding = [&] { return s.at.gradient.norm() <= s.rounding.gradient; };
    if (within_rounding()) s.rounding = objective_.rounding(s.point, s.at, s.curvature);
    if (within_rounding() && move_to_double())
      s.rounding = objective_.rounding(s.point, s.at, s.curvature);

    const double norm = s.at.gradient.norm();
    if (norm + (context_.noisy() ? s.at.error_norm : 0) <= s.tolerance) {
      s.stop = Stop::kTolerance;
    } else if (within_rounding() || (context_.guide.exact && norm <= s.at.error_norm)) {
      s.stop = Stop::kRounding;
    } else if (!descent_.tolerance && s.floor.reached()) {
      s.stop = Stop::kNoise;
    }
  }
  if (!s.stop && s.step >= descent_.steps) s.stop = Stop::kSteps;
}

}  // namespace warmstart
