// The tables that several commands share.
#pragma once

#include "host/config/json.hpp"
#include "host/models/keys/families.hpp"

namespace warmstart {

/// [model], [loss] and [estimate], to which a command adds.
Keys model_tables(const Keys& more_estimate_keys);

/// Those, and [data]: what read_point() takes.
Keys point_tables();

/// Absent for "auto", which is the default.
std::optional<bool> flag_or_auto(Section& table, std::string_view key);

/// [loss]. The default kind depends on the data, and is not stored.
Loss read_loss(Section& root, Config& config, bool finite_data);

/// What checkpoints of format 1 summed as the score loss is a teacher's, unless the basis is
/// orthonormal.
void keep_resumed_loss(const Config& config, const Data& data, Loss& loss);

/// [estimate], with a default for its samples.
EstimateOptions read_estimate(Section& root, std::uint64_t samples);

/// [data], [model], [loss] and [estimate]: a point and how to measure there.
struct PointExperiment {
  Problem problem;
  EstimateOptions estimate;
  Vector center = {};  // what model.center took from the points
};

PointExperiment read_point(Section& root, Config& config, std::uint64_t samples, int threads,
                           const Stopping& stop = {});

/// How a run turned out to be made.
struct RunFacts {
  std::string backend, device;
  Method method;
  Precision precision;
  std::uint64_t samples;
  bool controlled, importance;
};

/// The first members of a result: those facts, the sampler and the seed.
Json run_json(const RunFacts& run, const EstimateOptions& estimate);
Json run_json(const HessianResult& result, const EstimateOptions& estimate);

}  // namespace warmstart
