// The Hessian is I (x) 2 E[phi phi'], so its spectrum is that of one m x m block, D times over.
//
// Sixteen batches of that block would not fit at large widths. So there is one mean, and fresh
// samples judge its eigenvectors near each end.
#include "host/models/features/hessian.hpp"

#include <numbers>

#include "host/estimate/bracket.hpp"
#include "host/estimate/stopping.hpp"
#include "host/models/features/model.hpp"
#include "host/models/features/objective.hpp"
#include "host/models/score/family.hpp"
#include "host/models/score/subspaces.hpp"
#include "host/models/score/times.hpp"
#include "host/runtime/aside.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/parallel.hpp"
#include "host/training/context.hpp"

namespace warmstart {
namespace {

/// Beyond the listed eigenvalues, since a neighbour's interval may reach further out.
constexpr Index kNeighbours = 7;

/// E[relu(u) relu(v)] for each pair of centred normals with this covariance.
Matrix arc_cosine_kernel(Matrix covariance) {
  const Vector deviations = covariance.diagonal().cwiseSqrt();
  for (Index j = 0; j < covariance.cols(); ++j) {
    for (Index i = j; i < covariance.rows(); ++i) {
      const double scale = deviations(i) * deviations(j);
      const double cosine = scale > 0 ? std::clamp(covariance(i, j) / scale, -1.0, 1.0) : 0;
      const double angle = std::acos(cosine);
      covariance(i, j) =
          scale * (std::sin(angle) + (std::numbers::pi - angle) * cosine) / (2 * std::numbers::pi);
    }
  }
  mirror_lower(covariance);
  return covariance;
}

/// The moments of ReLU features on one centred Gaussian. Absent for any other problem: tanh, an
/// embedding, a range of t, finite data, or other modes.
/// By Stein's lemma, both targets have E[target phi'] = -W' / (2 sqrt(m)).
std::optional<ClosedForm> arc_cosine_form(const Problem& problem) {
  const Features& features = problem.model.features.value();
  const Data& data = problem.data;
  const auto [t, latest] = time_range(problem.loss);
  const bool score = problem.loss.kind != LossKind::kDenoising;
  if (features.activation != Activation::kRelu || features.embedding.size() > 0 || t != latest ||
      data.means.rows() != 1 || !data.means.isZero(0) || data.latents.size() > 0 ||
      data.law != Law::kForward ||
      (problem.loss.kind == LossKind::kTeacher &&
       orthonormality_error(data.basis) > kExactlyOrthonormal))
    return std::nullopt;

  const auto [a, sigma] = Level::at(t);
  const Matrix& w = features.projection;
  const auto m = static_cast<double>(w.rows());
  const Matrix root = a * times(data.basis, factor_of(data, 0, parts_of(data)[0]));
  const Matrix inputs = beside(times(w, root), sigma * w);
  Matrix second = arc_cosine_kernel(outer(inputs, inputs));
  second /= m;

  const Vector signal = eigenvalues(inner(root, root));
  const double noise = sigma * sigma;
  const double explained = score ? (signal.array() / (signal.array() + noise)).sum() : 0;
  const double loss =
      (static_cast<double>(w.cols()) - explained) / noise +
      features.readout.cwiseProduct(times(features.readout, second) + w.transpose() / std::sqrt(m))
          .sum();
  kernels::Job timing;
  set_times(timing, problem.loss);
  const double weight = timing.weight.at(t);
  const Vector values = 2 * weight * eigenvalues(std::move(second));
  return ClosedForm{.loss = weight * loss,
                    .smallest = values(0),
                    .error = kDoubleRounding * values.maxCoeff(),
                    .eigenvalues = values};
}

struct BlockSpectrum {
  Matrix block;
  Vector values;
  std::array<Eigenpairs, 2> ends;  // each from its end inwards
};

/// The interval of each eigenvalue from the low end, if the batches judge its eigenvector in the
/// rows from `first` on. With sign = -1, from the high end.
std::vector<Interval> end_brackets(const Vector& values, const std::vector<Matrix>& batches,
                                   Index first, double sign, double t_quantile) {
  std::vector<Interval> brackets;
  for (const double value : values) brackets.push_back({value, {}, {}});
  if (batches.empty()) return brackets;

  const Index count = values.size();
  std::vector<Matrix> own;
  Matrix quotients(count, kBatches);
  for (Index b = 0; const Matrix& batch : batches)
    quotients.col(b++) =
        own.emplace_back(sign * batch.block(first, first, count, count)).diagonal();
  const Vector margins = t_quantile * standard_errors(quotients);
  const std::vector<HeldOut> held_out{held_out_of(std::move(own))};
  for (Index j = 0; j < count; ++j) {
    const Interval found = bracket(sign * values, margins, j, j, held_out, t_quantile);
    brackets[j] = sign > 0 ? found : negated(found);
  }
  return brackets;
}

class FeatureRun {
 public:
  FeatureRun(FeatureObjective& objective, const Vector& point, const EstimateOptions& estimate,
             const RunOptions& run)
      : objective_(objective),
        point_(point),
        estimate_(estimate),
        run_(run),
        looks_(estimate.stop, estimate.samples) {}

  /// Returns the last look's doubts.
  RoundingDoubts sample_into(HessianResult& result, Stopwatch& clock) {
    const Resumable resumable(checkpoints_of(run_), "feature-spectrum", [&](Archive& archive) {
      archive("clock", clock);
      archive("look_clock", look_clock_);
      archive("looks", looks_);
      archive("sums", sums_);
    });
    for (;; sums_ = {}, look_clock_ = {}) {
      const Look look = take_look(clock, result);
      if (!look.finite)
        throw std::runtime_error(
            "the sums overflow; scale the points, the projection or the readout down");
      if (after_look(look, estimate_, looks_, result) == AfterLook::kDone) return look.doubts;
    }
  }

 private:
  Look take_look(const Stopwatch& clock, HessianResult& result) {
    const kernels::Range range = looks_.range();
    const std::optional<double>& limit = estimate_.stop.seconds;
    result.hessian = {};
    auto [at, block, taken] = objective_.expand(
        point_, {estimate_.seed, range.first, range.count, stage_of(run_, "sampling")}, sums_,
        [&] { return limit && clock.seconds() > *limit; });
    if (checkpoints_of(run_) == nullptr) sums_ = {};
    if (!at.finite() || !block.allFinite()) return {.finite = false};
    const double summing = look_clock_.seconds();
    BlockSpectrum spectrum = solve(std::move(block));
    const double analysis = look_clock_.seconds() - summing;

    const bool enough = taken >= kFewestSamples;
    std::vector<Matrix> batches;
    if (enough) {
      batches = objective_.projections(
          beside(spectrum.ends[0].vectors, spectrum.ends[1].vectors),
          {estimate_.seed, kUnseen + range.first, taken, stage_of(run_, "judging the ends")});
    }
    result.samples = taken;
    result.loss = {at.loss, {}, 0};
    result.gradient_norm = {at.gradient.blueNorm(), {}, 0};
    if (enough) {
      result.loss.standard_error = at.loss_error;
      result.gradient_norm.standard_error = at.gradient_error.blueNorm();
    }
    const Rounding rounding = objective_.rounding(point_, at, spectrum.values.maxCoeff());
    result.gradient = std::move(at.gradient);
    result.gradient_error = std::move(at.gradient_error);
    const RoundingDoubts doubts = fill_spectrum(std::move(spectrum), batches, rounding, result);
    return {.doubts = doubts,
            .times = {.elapsed = clock.seconds(),
                      .sampling = look_clock_.seconds() - analysis,
                      .analysis = analysis}};
  }

  [[nodiscard]] Index listed() const {
    return estimate_.spectrum.list_ends ? std::min(estimate_.spectrum.count, point_.size()) : 0;
  }

  /// Aside, so that the run can stop meanwhile.
  [[nodiscard]] BlockSpectrum solve(Matrix block) const {
    const Index count = listed() / objective_.dim() + 1 + kNeighbours;
    BlockSpectrum spectrum = compute_aside(
        [block = std::move(block), count, threads = resolve_threads(run_.threads)]() mutable {
          BlockSpectrum solved{std::move(block), {}, {}};
          parallel_for(2, threads, [&](int task) {
            if (task == 0) {
              solved.values = eigenvalues(solved.block);
            } else {
              solved.ends = extreme_eigenpairs(solved.block, count);
            }
          });
          return solved;
        },
        stage_of(run_, "eigenvalues"));
    Eigenpairs& top = spectrum.ends[1];
    const Index found = top.values.size();
    spectrum.ends[0].values = spectrum.values.head(found);
    top.values = spectrum.values.tail(found).reverse();
    top.vectors.rowwise().reverseInPlace();
    return spectrum;
  }

  RoundingDoubts fill_spectrum(BlockSpectrum spectrum, const std::vector<Matrix>& batches,
                               const Rounding& rounding, HessianResult& result) const {
    const Index dim = objective_.dim();
    const Index m = objective_.width();
    RoundingDoubts doubts;
    for (int end = 0; end < 2; ++end) {
      const Eigenpairs& pairs = spectrum.ends[end];
      std::vector<Interval> brackets = end_brackets(
          pairs.values, batches, end * pairs.values.size(), end == 0 ? 1 : -1, looks_.t_quantile());
      if (end == 0) doubts = apply_rounding(rounding, brackets[0], result);
      for (Interval& bracket : brackets) bracket = widen(bracket, rounding.hessian);
      (end == 0 ? result.hessian.smallest : result.largest) = brackets[0];
      SpectrumEnd& list = end == 0 ? result.lowest : result.highest;
      list = {{}, Matrix::Zero(listed(), point_.size())};
      for (Index j = 0; j < listed(); ++j) {
        list.values.push_back(brackets[j / dim]);
        list.vectors.row(j).segment(j % dim * m, m) = pairs.vectors.col(j / dim);
      }
    }
    for (const double value : spectrum.values) result.hessian.eigenvalues.push_back({value, dim});
    result.hessian.verdict = verdict_of(result.hessian.smallest);
    result.hessian.spare = std::move(spectrum.block);
    return doubts;
  }

  FeatureObjective& objective_;
  const Vector& point_;
  const EstimateOptions& estimate_;
  const RunOptions& run_;
  Looks looks_;
  Stopwatch look_clock_;
  Summation sums_;
};

}  // namespace

HessianResult feature_hessian(const Workers& workers, const Problem& problem,
                              const EstimateOptions& estimate, const RunOptions& run) {
  Stopwatch clock;
  const kernels::SerialBlas serial;
  validate_feature_problem(problem, estimate, true);
  FeatureObjective objective(workers, problem, estimate);
  const Vector point = readout_of(problem.model);
  EstimateOptions options = estimate;
  options.precision = objective.precision();

  HessianResult result = begun_on(workers, estimate);
  result.importance = objective.importance();
  result.method = Method::kDirect;
  result.precision = options.precision;
  result.parameters = point.size();
  const RoundingDoubts doubts =
      FeatureRun(objective, point, options, run).sample_into(result, clock);
  result.seconds = clock.seconds();
  if (estimate.closed_form)
    result.exact = compute_aside([problem] { return arc_cosine_form(problem); },
                                 stage_of(run, "the closed form"));
  warn_of_few_samples(result.samples, result.warnings);
  add_estimate_warnings(doubts, result.samples >= static_cast<std::uint64_t>(objective.width()),
                        result);
  return result;
}

}  // namespace warmstart
