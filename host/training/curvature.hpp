// The Hessian in the directions that a descent can take.
#pragma once

#include "host/training/context.hpp"

namespace warmstart {

struct MovingHessian {
  Matrix directions;  // orthonormal columns, without the normals and the symmetries
  Matrix hessian;     // in their coordinates

  /// With the vectors in a point's coordinates.
  [[nodiscard]] Eigenpairs modes() const;
};

/// Nothing if that Hessian is not cheap, or not finite.
std::optional<MovingHessian> moving_hessian(Objective& objective, const Vector& point,
                                            const Draws& draws);

/// Looks for it in those directions, and confirms what it finds on other samples.
bool has_negative_curvature(const DescentContext& context, const Vector& point);

}  // namespace warmstart
