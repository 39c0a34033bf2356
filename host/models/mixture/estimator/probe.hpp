// A few thousand points that stand for all of a job's samples, the rare ones included.
#pragma once

#include "host/models/mixture/reduction.hpp"

namespace warmstart {

/// Points at one time, one a column.
struct Places {
  double t = 0;
  double share = 1;  // of the control
  Matrix x = {};
  Matrix target = {};             // for the clean point: sigma^2 b / a
  Matrix fixed_target = {};       // under the control
  std::vector<Index> fixed = {};  // likewise, the model's mode
  Vector mass = {};               // of the samples that a point stands for, under their own laws
  Vector ratio = {};              // of that mass to the chance of drawing them
  Index ordinary = 0;             // the first so many were not moved towards a switch
};

/// For times across the range: ordinary samples of every kind of centre, and each of them moved,
/// step by step, to where a posterior switches to a rival mode. The same job always gives the same
/// points.
std::vector<Places> probe_places(const SampledProblem& sampled);

}  // namespace warmstart
