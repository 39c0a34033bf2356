#include "host/models/score/generate.hpp"

#include "host/bad_input.hpp"
#include "host/models/score/data.hpp"
#include "host/models/score/nearest.hpp"
#include "host/models/score/validate.hpp"
#include "host/models/score/wasserstein.hpp"
#include "host/runtime/machine.hpp"
#include "kernels/blas.hpp"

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

/// Real points that the model never saw, if any can be had.
Matrix unseen_points(const Training& training, Index count, std::uint64_t seed) {
  if (training.held_out) return training_points(*training.held_out);
  if (training.data.latents.size() == 0) return {};
  return outer(draw_latents(training.data, count, seed, kernels::Purpose::kHeldOut),
               training.data.basis);
}

/// The score of N(0, I) is -x.
void require_pure_noise(const Family& family, const Model& model, double t) {
  constexpr double kMostMisfit = 0.3;
  const Matrix x = random_normal(256, family.dim(model), 0, kernels::Purpose::kReverse).transpose();
  if ((family.score(model)(x, Level::at(t)) + x).norm() <= kMostMisfit * x.norm()) return;
  throw bad_input(
      "at t = {:g} the model's score is not that of N(0, I), so the reverse process has nowhere "
      "to begin; give [data] or sample.start, or load trained features with model.run",
      t);
}

Reverse reverse_for(const Family& family, const Model& model, const Training& training,
                    const SampleOptions& options, std::uint64_t seed, const RunOptions& run) {
  family.validate(model);
  family.require_generative(model);
  Reverse reverse = options.reverse;
  if (!options.own_times)
    std::tie(reverse.t_low, reverse.t_high) =
        family.usual_times(model, training.loss, reverse.t_high);
  reverse.denoise = options.denoise.value_or(!options.own_times && reverse.t_low > Reverse().t_low);
  const std::optional<double> known = family.starting_time(
      model,
      {.t_low = reverse.t_low, .t_high = options.own_times ? reverse.t_high : Reverse().t_high});
  if (options.start || options.start_from_data || (!known && has_data(training))) {
    reverse.start = starting_points(training, options, reverse.t_high, seed, run);
  } else if (known) {
    reverse.t_high = *known;
  } else {
    require_pure_noise(family, model, reverse.t_high);
  }
  return reverse;
}

void compare_with_data(const Training& training, const SampleOptions& options,
                       const Reverse& reverse, std::uint64_t seed, const RunOptions& run,
                       Generated& generated) {
  const Matrix& samples = generated.samples;
  const Index shown = std::clamp<Index>((1 << 21) / samples.cols(), 1, 512);
  Data data = training.data;
  if (data.points.rows() > shown) data.points.conservativeResize(shown, Eigen::NoChange);
  if (data.latents.rows() > shown) data.latents.conservativeResize(shown, Eigen::NoChange);
  generated.training = training_points(data);
  if (training.held_out) {
    const Matrix& points = training.held_out->points;
    generated.truth = points.topRows(std::min(shown, points.rows()));
  }
  if (data.means.size() == 0) return;
  data.latents = Matrix();
  generated.truth =
      reverse.denoise
          ? outer(draw_latents(data, shown, seed, kernels::Purpose::kHeldOut), data.basis)
          : sample_data(data, {.t_low = reverse.t_low, .t_high = reverse.t_low}, shown, ~seed, run);
  // Given starts, or several paths from each, are no sample of the model's distribution.
  if (options.start || options.paths > 1 || !samples.allFinite()) return;
  const SlicedDistance distance =
      sliced_distance(samples, data, Level::at(reverse.denoise ? 0 : reverse.t_low), seed);
  generated.wasserstein = distance.value;
  generated.wasserstein_floor = distance.floor;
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
  archive.if_present("wasserstein", generated.wasserstein);
  archive.if_present("wasserstein_floor", generated.wasserstein_floor);
  archive.if_present("truth", generated.truth);
  archive.if_present("training", generated.training);
}

Matrix sample_model(const Family& family, const Model& model, const Reverse& reverse,
                    std::int64_t count, std::uint64_t seed, const RunOptions& run) {
  const kernels::SerialBlas serial;
  family.validate(model);
  validate_reverse(reverse);
  Reverse sound = reverse;
  const Matrix& start = reverse.start;
  if (start.size() == 0)
    sound.t_high = family.starting_time(model, reverse).value_or(reverse.t_high);
  if (sound.t_high <= sound.t_low)
    throw bad_input("the model was trained up to t = {}; end sample.t before that", sound.t_high);
  if (start.size() > 0 && (start.rows() != count || start.cols() != family.dim(model))) {
    throw bad_input("sample.start is {} x {}; give count x dim = {} x {}", start.rows(),
                    start.cols(), count, family.dim(model));
  }
  require_finite(start, "sample.start");
  return family.sample(model, sound, count, seed, run);
}

Generated generate(const Family& family, const Model& model, const Training& training,
                   const SampleOptions& options, std::uint64_t seed, const RunOptions& run) {
  const Reverse reverse = reverse_for(family, model, training, options, seed, run);
  Generated generated{.samples = sample_model(family, model, reverse, options.count, seed, run),
                      .t_low = reverse.t_low,
                      .t_high = reverse.t_high,
                      .starts = options.count / options.paths};
  const Matrix& samples = generated.samples;
  family.describe(model, reverse, options.paths, generated);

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
  compare_with_data(training, options, reverse, seed, run, generated);
  if (training.center.size() == 0) return generated;
  generated.samples.rowwise() +=
      (reverse.denoise ? 1 : std::exp(-reverse.t_low)) * training.center.transpose();
  for (Matrix* real : {&generated.truth, &generated.training}) {
    if (real->size() > 0 && training.data.points.size() > 0)
      real->rowwise() += training.center.transpose();
  }
  return generated;
}

}  // namespace warmstart
