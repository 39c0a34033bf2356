#include "host/commands/generate.hpp"

#include "host/bad_input.hpp"
#include "host/models/families.hpp"
#include "host/models/mixture/sample.hpp"
#include "host/models/mixture/score.hpp"
#include "host/models/score/data.hpp"
#include "host/models/score/nearest.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

bool has_data(const Training& training) {
  return training.data.points.size() + training.data.means.size() > 0;
}

/// One row for each sample, in the model's coordinates.
Matrix starting_points(const Training& training, const SampleOptions& options, double t,
                       std::uint64_t seed, const RunOptions& run) {
  Matrix starts;
  if (options.start) {
    starts = *options.start;
    if (training.center.size() > 0) starts.rowwise() -= std::exp(-t) * training.center.transpose();
  } else if (has_data(training)) {
    starts = sample_data(training.data, {.t_low = t, .t_high = t}, options.count / options.paths,
                         seed, run);
  } else {
    throw bad_input(R"(sample.start = "data" needs [data]; add that table, or give the points)");
  }
  return Matrix::NullaryExpr(options.count, starts.cols(),
                             [&](Index i, Index j) { return starts(i / options.paths, j); });
}

/// A sample's mode is the one that explains it best.
double share_in_same_mode(const Model& model, const Matrix& samples, double t,
                          const SampleOptions& options) {
  const Posterior posterior(model);
  const auto paths = static_cast<double>(options.paths);
  double pairs = 0;
  for (Index first = 0; first < samples.rows(); first += options.paths) {
    const Matrix weights = posterior.weights(
        times(samples.middleRows(first, options.paths), model.basis).transpose(), Level::at(t));
    Vector counts = Vector::Zero(weights.rows());
    for (const auto column : weights.colwise())
      ++counts(std::max_element(column.begin(), column.end()) - column.begin());
    pairs += counts.squaredNorm() - paths;
  }
  return pairs / (static_cast<double>(samples.rows()) * (paths - 1));
}

/// Real points that the model never saw, if any can be had.
Matrix unseen_points(const Training& training, Index count, std::uint64_t seed) {
  if (training.held_out) return training_points(*training.held_out);
  if (training.data.latents.size() == 0) return {};
  return outer(draw_latents(training.data, count, seed, kernels::Purpose::kHeldOut),
               training.data.basis);
}

/// How many times as wide a mixture's samples are at this time as its modes.
double spreading(const Model& model, double t) {
  return std::pow(Level::at(t).sigma, -2 * overshoot(model));
}

/// Where the model holds. A mixture does until its samples have spread to twice their width.
std::pair<double, double> usual_times(const Model& model, const Reverse& usual) {
  if (!model.features) {
    const double excess = overshoot(model);
    const double noise = excess > 0 ? std::exp2(-1 / excess) : 0;
    return {std::max(-std::log1p(-noise) / 2, Reverse().t_low), usual.t_high};
  }
  if (model.features->t_low == model.features->t_high) {
    throw bad_input(
        "random features generate only over a range of times that they were trained on, and this "
        "model knows of none; train it over a range of loss.t, or give that range as model.t");
  }
  return {model.features->t_low, model.features->t_high};
}

/// The score of N(0, I) is -x.
void require_pure_noise(const Model& model, double t) {
  constexpr double kMostMisfit = 0.3;
  const Matrix x = random_normal(256, dim_of(model), 0, kernels::Purpose::kReverse);
  if ((model_score(model, {}, x, Vector::Constant(1, t)) + x).norm() <= kMostMisfit * x.norm())
    return;
  throw bad_input(
      "at t = {:g} the features' score is not that of N(0, I), so the reverse process has nowhere "
      "to begin; load the model with model.run, or give [data] or sample.start",
      t);
}

Reverse reverse_for(const Model& model, const Training& training, const SampleOptions& options,
                    std::uint64_t seed, const RunOptions& run) {
  const std::optional<Features>& features = model.features;
  if (features) require_generative(features->embedding.size() > 0);
  Reverse reverse = options.reverse;
  const double latest = starting_time(model, options.own_times ? reverse.t_high : Reverse().t_high);
  if (!options.own_times) std::tie(reverse.t_low, reverse.t_high) = usual_times(model, reverse);
  reverse.denoise = options.denoise.value_or(!options.own_times && reverse.t_low > Reverse().t_low);
  const bool knows_start = !features || features->noisy_data.size() > 0;
  if (options.start || options.start_from_data || (!knows_start && has_data(training))) {
    reverse.start = starting_points(training, options, reverse.t_high, seed, run);
  } else if (knows_start) {
    if (features || latest > reverse.t_low) reverse.t_high = latest;
  } else {
    require_pure_noise(model, reverse.t_high);
  }
  return reverse;
}

}  // namespace

void keep(Archive& archive, Generated& generated) {
  archive("samples", generated.samples);
  archive("distance", generated.distance);
  archive("held_out_distance", generated.held_out_distance);
  archive.if_present("memorized", generated.memorized);
  archive.if_present("chance", generated.chance);
  archive.if_present("same_mode", generated.same_mode);
  archive.if_present("t_low", generated.t_low);
  archive.if_present("t_high", generated.t_high);
  archive.if_present("starts", generated.starts);
  archive.if_present("warnings", generated.warnings);
}

void require_generative(bool has_embedding) {
  if (has_embedding) return;
  throw bad_input(
      "features without an embedding of the time have one score for all times, and cannot "
      "generate; train them over a range of loss.t, with model.embedding");
}

Generated generate(const Model& model, const Training& training, const SampleOptions& options,
                   std::uint64_t seed, const RunOptions& run) {
  const Reverse reverse = reverse_for(model, training, options, seed, run);
  Generated generated{.samples = sample_model(model, reverse, options.count, seed, run),
                      .t_low = reverse.t_low,
                      .t_high = reverse.t_high,
                      .starts = options.count / options.paths};
  const Matrix& samples = generated.samples;
  if (model.features) {
    if (const Index rows = model.features->noisy_data.rows(); rows > 0 && reverse.start.size() == 0)
      generated.starts = std::min(generated.starts, rows);
  } else {
    if (options.paths > 1)
      generated.same_mode = share_in_same_mode(model, samples, reverse.t_low, options);
    if (spreading(model, reverse.t_low) > 1.1) {
      generated.warnings.push_back(fmt::format(
          "the model's basis is longer than an orthonormal one, so its score is that of no "
          "density, and its samples widen until the reverse process ends at t = {:.2g}; "
          R"(model.constraint = "orthonormal" prevents that)",
          reverse.t_low));
    }
  }

  if (const Matrix points = training_points(training.data); points.size() > 0) {
    const int threads = resolve_threads(run.threads);
    const Matrix unseen = unseen_points(training, options.count, seed);
    if (const double share = memorized_share(samples, points, threads); !std::isnan(share)) {
      generated.memorized = share;
      if (unseen.size() > 0) generated.chance = memorized_share(unseen, points, threads);
    }
    if (training.data.points.size() > 0) {
      generated.distance = mean_nearest_distance(samples, points);
      if (unseen.size() > 0) generated.held_out_distance = mean_nearest_distance(unseen, points);
    }
  }
  if (training.center.size() > 0)
    generated.samples.rowwise() +=
        (reverse.denoise ? 1 : std::exp(-reverse.t_low)) * training.center.transpose();
  return generated;
}

/// Paths from one start are not independent, so each start counts as one trial. A single start has
/// no others to vary over, and then its paths are the trials.
void add_shares(Json& json, const Generated& generated, const SampleOptions& options) {
  const Index starts = generated.starts > 0 ? generated.starts : options.count / options.paths;
  if (generated.memorized) {
    json["memorized"] =
        to_json(share_interval(*generated.memorized, starts > 1 ? starts : options.count));
    json["memorized"]["chance"] = to_json(generated.chance);
  }
  if (generated.same_mode)
    json["same_mode"] =
        to_json(share_interval(*generated.same_mode, starts > 1 ? starts : options.count / 2));
}

}  // namespace warmstart
