// Whether more steps would help a descent, and what to tell the user about the place where it ends.
#pragma once

#include "host/runtime/archive.hpp"
#include "host/training/context.hpp"

namespace warmstart {

/// The Hessian in the directions that a descent can take.
struct MovingHessian {
  Matrix directions;  // orthonormal columns, without the normals and the symmetries
  Matrix hessian;     // in their coordinates

  /// With the vectors in a point's coordinates.
  [[nodiscard]] Eigenpairs modes() const;
};

/// Nothing if that Hessian is not cheap, or not finite.
std::optional<MovingHessian> moving_hessian(Objective& objective, const Vector& point,
                                            const Draws& draws);

/// Tells when a descent on fresh samples is only wandering about a minimum. One step's gradient
/// cannot show that: a slow direction can be moving steadily under the noise of a stiff one. So the
/// steps are judged in windows that grow with the run.
class NoiseFloor {
 public:
  /// Takes each step in turn. `samples` is where that step's own samples start.
  void add(const DescentContext& context, std::int64_t step, const Vector& point,
           const Evaluation& at, double step_size, std::uint64_t samples);

  /// Whether the last whole windows found the floor.
  [[nodiscard]] bool reached() const;

  void keep(Archive& archive);

 private:
  [[nodiscard]] bool gradient_is_noise(const DescentContext& context, const Evaluation& at,
                                       double steps) const;
  [[nodiscard]] int evidence_of_rest(const DescentContext& context, const Evaluation& at,
                                     double steps, double step_size, std::uint64_t samples) const;

  std::int64_t in_a_row_ = 0;
  std::int64_t start_ = 0;  // the step before the window
  Vector anchor_;           // the point there; empty for the first window
  Vector moves_;            // the sum of the later points, each less that one
  Vector sum_;              // of the gradients since then
  double variance_ = 0;     // of that sum
  Vector block_variances_;  // the parts of that in the blocks after the first
};

/// Empty unless the point has a direction of negative curvature, or the guide suspects one.
/// `scale` is the guide's for the loss.
std::string saddle_warning(const DescentContext& context, const Vector& point, const Evaluation& at,
                           double scale);

/// For a descent at its noise floor: how many samples a step would take it further, or to a
/// tolerance that was given.
std::string noise_warning(const Evaluation& at, std::uint64_t samples,
                          const std::optional<double>& tolerance);

}  // namespace warmstart
