// A bracket's margins include each Ritz pair's residual, and its held-out samples are fresh ones.
#include "host/estimate/matrix_free.hpp"

#include <algorithm>

#include "host/estimate/bracket.hpp"
#include "host/estimate/stopping.hpp"
#include "host/numerics/random.hpp"
#include "host/numerics/statistics.hpp"
#include "host/runtime/machine.hpp"

namespace warmstart {
namespace {

class Overflow : public std::exception {};

/// How far from right angles a search's basis may be, as a share of its tolerance.
constexpr double kSlack = 1e-3;

/// So many eigenvalues at an end have their noise measured, even if fewer are wanted.
constexpr Index kFewestMeasured = 3;

struct Search {
  std::unique_ptr<VectorSpace> space;
  EndSearch::Task task;
  EndSearch ends{*space, task};

  [[nodiscard]] Matrix vectors(double sign, Index first, Index count) const {
    return space->vectors(ends.weights(sign, first, count));
  }
};

/// One look. It takes twice the look's samples, since the upper end needs fresh ones.
class Analysis {
 public:
  Analysis(Objective& objective, const Vector& point, const EstimateOptions& estimate,
           const MatrixFreePlan& plan, const Looks& looks, const RunOptions& run, Journal& journal)
      : objective_(objective),
        point_(point),
        estimate_(estimate),
        plan_(plan),
        run_(run),
        journal_(journal),
        draws_{.seed = estimate.seed,
               .first = 2 * looks.range().first,
               .count = looks.range().count,
               .progress = [this](double /*share*/) { report(); }},
        t_quantile_(looks.t_quantile()),
        normals_(objective.normals(point)),
        size_(point.size()) {}

  MatrixFreeFindings fill(HessianResult& result) {
    const FirstOrder at = objective_.evaluate(point_, draws_);
    if (!at.finite()) throw Overflow();
    result.loss = {.value = at.loss, .standard_error = {}};
    result.gradient_norm = {.value = at.gradient.blueNorm(), .standard_error = {}};
    result.gradient = at.gradient;
    result.gradient_error = at.gradient_error;
    if (has_intervals()) {
      result.loss.standard_error = at.loss_error;
      result.gradient_norm.standard_error = at.gradient_error.blueNorm();
    }
    hessian_ = objective_.products(point_, draws_);
    result.parameters = size_ - normals_.cols();
    MatrixFree& extra = result.matrix_free.emplace();
    measure_density(extra);

    floor_ = objective_.rounding(point_, at, norm_).hessian;
    const auto [low, high] = ends_of_hessian();
    note_missed(low, 1);
    note_missed(high, -1);
    const Interval smallest = missed_.widened(low.brackets[0]);
    const Rounding rounding = objective_.rounding(
        point_, at, std::max(std::abs(low.values(0)), std::abs(high.values(0))));
    RoundingDoubts doubts = apply_rounding(rounding, smallest, result);
    result.hessian = {};
    result.hessian.smallest = widen(smallest, rounding.hessian);
    result.hessian.verdict = verdict_of(result.hessian.smallest);
    list_eigenvalues(low, high, result);
    result.largest = widen(missed_.widened(negated(high.brackets[0])), rounding.hessian);
    if (estimate_.spectrum.list_ends) {
      result.lowest = listed(low, 1, rounding.hessian);
      result.highest = listed(high, -1, rounding.hessian);
    }
    extra.converged = low.converged && high.converged && low.complete && high.complete;

    add_modulo_symmetry(normals_, objective_.symmetries(point_), doubts, result,
                        [&](const Matrix& excluded) {
                          const End rest = lowest_beside(excluded);
                          extra.converged = extra.converged && rest.converged;
                          note_missed(rest, 1);
                          return missed_.widened(rest.brackets[0]);
                        });
    extra.products = static_cast<std::int64_t>(journal_.count);
    extra.first_sample = draws_.first;
    return {at, doubts};
  }

 private:
  struct End {
    Vector values;  // of sign * H, ascending
    Vector residuals;
    Vector errors;   // standard ones
    Matrix vectors;  // one a column
    std::vector<Interval> brackets = {};
    bool converged = false;
    bool complete = true;              // unless a search for repeats has failed to rule them out
    std::optional<double> limit = {};  // a lower end beyond which the search found nothing
  };

  [[nodiscard]] bool has_intervals() const { return draws_.count >= plan_.fewest_samples; }

  void note_missed(const End& end, double sign) {
    for (Index i = 0; plan_.missed && has_intervals() && i < end.values.size(); ++i)
      missed_.add(sign * end.values(i), plan_.missed(end.vectors.col(i), draws_.count));
  }

  void report() const {
    if (run_.progress) run_.progress(stage_, share_);
  }

  Product apply(const Objective::Products& hessian, const Vector& v) {
    Product product = journal_.apply(hessian, v);
    if (!std::isfinite(product.mean.sum()) && !product.mean.allFinite()) throw Overflow();
    return product;
  }

  [[nodiscard]] Vector probe(std::uint64_t index) const {
    Vector values(size_);
    kernels::draw_on_host(estimate_.seed, kernels::Purpose::kDirections, index,
                          {values.data(), static_cast<std::size_t>(size_)});
    return values;
  }

  ProbeResult probe_on_host(Index index, Index steps) {
    const Vector start =
        without(normals_, steps > 0 ? probe(index) : random_signs(size_, estimate_.seed, index))
            .normalized();
    const Product first = apply(hessian_, start);
    ProbeResult found{start.dot(first.mean), first.quotients};
    const auto product = [&](const Vector& v) -> Vector {
      if (normals_.cols() == 0) return apply(hessian_, v).mean;
      return without(normals_, apply(hessian_, without(normals_, v)).mean);
    };
    if (steps > 0) found.rule = lanczos_quadrature(product, start, steps);
    return found;
  }

  void measure_density(MatrixFree& extra) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index probes = std::max(options.probes, plan_.trace_probes);
    const double step = 1 / static_cast<double>(options.probes * options.steps + probes);
    begin("spectral density");
    const Index rank = size_ - normals_.cols();
    const auto dimension = static_cast<double>(rank);
    std::vector<std::pair<double, double>> nodes;
    RunningMean trace;
    Matrix by_batch = Matrix::Zero(1, kBatches);
    for (Index i = 0; i < probes; ++i) {
      // The later ones are for the trace alone.
      const Index steps = i < options.probes ? std::min<Index>(options.steps, rank) : 0;
      const auto [quotient, quotients, rule] = plan_.own_vectors != nullptr
                                                   ? plan_.own_vectors->probe(journal_, i, steps)
                                                   : probe_on_host(i, steps);
      share_ = std::min(1.0, share_ + step * static_cast<double>(steps + 1));
      trace.add(dimension * quotient);
      by_batch += dimension / static_cast<double>(probes) * quotients.transpose();
      for (Index k = 0; k < rule.nodes.size(); ++k)
        nodes.emplace_back(rule.nodes(k), rule.weights(k) / static_cast<double>(options.probes));
    }
    std::ranges::sort(nodes);
    extra.nodes = extra.weights = Vector::Zero(std::ssize(nodes));
    for (Index k = 0; k < std::ssize(nodes); ++k)
      std::tie(extra.nodes(k), extra.weights(k)) = nodes[k];
    extra.trace.value = trace.mean();
    if (has_intervals())
      extra.trace.standard_error = std::hypot(trace.standard_error(), standard_errors(by_batch)(0));
    norm_ = std::max(extra.nodes.cwiseAbs().maxCoeff(), plan_.least_norm);
  }

  /// No residual can be brought below the rounding floor.
  [[nodiscard]] double tolerance() const {
    return std::max(estimate_.spectrum.tolerance * norm_, floor_);
  }

  std::unique_ptr<VectorSpace> new_space(const Matrix& excluded, Index count, Index start) {
    if (plan_.own_vectors != nullptr)
      return plan_.own_vectors->space(journal_, excluded, count, start);
    return std::make_unique<HostSpace>(
        [this](const Vector& v) { return apply(hessian_, v).mean; }, excluded, count,
        [this, next = start]() mutable { return probe(std::exchange(next, next + kProbeStride)); },
        resolve_threads(run_.threads));
  }

  Search new_search(const Matrix& excluded, Index count, Index start) {
    return {new_space(excluded, count, start),
            {.norm = norm_,
             .count = count,
             .progress = [this](double share) { share_ = std::clamp(share, share_, 1.0); },
             .slack = kSlack * tolerance() / norm_}};
  }

  [[nodiscard]] Index wanted(const Matrix& excluded) const {
    return std::min(estimate_.spectrum.count, size_ - excluded.cols());
  }

  void begin(const std::string& stage) {
    stage_ = stage;
    share_ = 0;
  }

  End measure(const Matrix& excluded, double sign, const Matrix& vectors) {
    End end{Vector(vectors.cols()), Vector(vectors.cols()), Vector::Zero(vectors.cols()), vectors};
    Matrix quotients(vectors.cols(), kBatches);
    for (Index i = 0; i < vectors.cols(); ++i) {
      const Vector v = vectors.col(i);
      const Product measured = apply(hessian_, v);
      end.values(i) = sign * v.dot(measured.mean);
      end.residuals(i) = (sign * without(excluded, measured.mean) - end.values(i) * v).blueNorm();
      quotients.row(i) = measured.quotients;
    }
    if (has_intervals()) end.errors = standard_errors(quotients);
    end.converged = end.residuals.maxCoeff() <= tolerance();
    return end;
  }

  /// From one start, Lanczos finds a repeated eigenvalue once. This searches beside the vectors
  /// that it has, from other starts, until nothing lower is left.
  End with_repeats(const Matrix& excluded, double sign, const char* stage, End end) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index count = end.values.size();
    const Index last = count - 1;
    for (Index round = 0; end.converged && count > 1 && excluded.cols() + count < size_; ++round) {
      const Matrix known = beside(excluded, end.vectors);
      const double margin = end.residuals(last) + (has_intervals() ? t_quantile_ * end.errors(last)
                                                                   : options.tolerance * norm_);
      Search search = new_search(known, 1, options.probes + 1 + round);
      begin(stage);
      search.ends.settle(sign, INFINITY, 0);
      if (search.ends.rules_out(sign, end.values(last) - (margin + floor_) / 2, options.products))
        break;
      search.ends.settle(sign, tolerance() / 2, options.products);
      const End other = measure(excluded, sign, search.vectors(sign, 0, 1));
      end.complete = other.values(0) < end.values(last) && round < 2 * count;
      if (!end.complete) break;
      const Index place = (end.values.array() <= other.values(0)).count();
      Matrix vectors(size_, count);
      vectors << end.vectors.leftCols(place), other.vectors,
          end.vectors.middleCols(place, last - place);
      end = measure(excluded, sign, vectors);
    }
    return end;
  }

  [[nodiscard]] double least(const End& end) const {
    return (end.values - end.residuals - t_quantile_ * end.errors).minCoeff();
  }

  /// The search goes on until it has ruled out anything lower, and takes up whatever it finds.
  End searched(Search& search, const Matrix& excluded, double sign, const std::string& stage) {
    const SpectrumOptions& options = estimate_.spectrum;
    const Index count = wanted(excluded);
    const auto last = static_cast<Index>(journal_.count) + 2 * options.products;
    const auto left = [&] { return last - static_cast<Index>(journal_.count); };
    for (;;) {
      begin(stage);
      search.ends.settle(sign, tolerance() / 2, std::min(options.products, left()));
      End end = measure(excluded, sign, search.vectors(sign, 0, count));
      if (!end.converged) return end;
      // A noisy neighbour may be the lowest in truth.
      double low = least(end);
      for (Index j = count; j < std::min(kFewestMeasured, search.ends.found()); ++j) {
        const End next = measure(excluded, sign, search.vectors(sign, j, 1));
        low = std::min(low, next.values(0) - t_quantile_ * next.errors(0));
      }
      // The basis's slack can put the search's own value below the measured one.
      const double drift = std::max(end.values(0) - search.ends.outermost(sign), 0.0);
      if (drift > tolerance() + end.values(0) - low) return end;  // it rounds worse than it says
      low -= drift;
      const double bound = (end.values(0) - drift + low - floor_) / 2;
      begin("checking the " + stage);
      if (search.ends.rules_out(sign, bound, left())) end.limit = low;
      if (end.limit || left() <= 0) return end;
    }
  }

  End lowest_beside(const Matrix& excluded) {
    Search search = new_search(excluded, wanted(excluded), estimate_.spectrum.probes);
    return bracketed(searched(search, excluded, 1, "lowest modulo symmetry"), 1, 1);
  }

  std::array<End, 2> ends_of_hessian() {
    constexpr std::array kStages{"lowest eigenvalues", "highest eigenvalues"};
    std::array<End, 2> ends;
    {  // A search for repeats needs this one's memory.
      Search search = new_search(normals_, wanted(normals_), estimate_.spectrum.probes);
      ends = {searched(search, normals_, 1, kStages[0]),
              searched(search, normals_, -1, kStages[1])};
    }
    for (int i = 0; i < 2; ++i) {
      const double sign = i == 0 ? 1 : -1;
      const std::optional<double> limit = ends[i].limit;
      if (estimate_.spectrum.list_ends)
        ends[i] = with_repeats(normals_, sign, kStages[i], std::move(ends[i]));
      ends[i].limit = limit;
      ends[i] =
          bracketed(std::move(ends[i]), sign, estimate_.spectrum.list_ends ? wanted(normals_) : 1);
    }
    return ends;
  }

  Product on_other_samples(const Vector& v) {
    if (!unseen_) {
      Draws others = draws_;
      others.first += draws_.count;
      unseen_ = objective_.products(point_, others);
    }
    return apply(unseen_, v);
  }

  /// Gives the first `count` eigenvalues their brackets.
  End bracketed(End end, double sign, Index count) {
    Vector values = end.values;
    std::ranges::sort(values);  // rounding may have swapped two repeats
    for (Index j = 0; j < count; ++j) end.brackets.push_back({values(j), {}, {}});
    if (!has_intervals()) return end;
    end.converged = end.converged && end.limit;
    HeldOut fresh{Matrix(count, count), [&](const Vector& weights) -> Vector {
                    const Vector v = end.vectors.leftCols(weights.size()) * weights;
                    return sign * on_other_samples(v).quotients;
                  }};
    for (Index j = 0; count > 1 && j < count; ++j)
      fresh.mean.row(j) = sign * inner(on_other_samples(end.vectors.col(j)).mean, end.vectors);
    const Vector margins = end.residuals + t_quantile_ * end.errors;
    for (Index j = 0; j < count; ++j) {
      Interval& found = end.brackets[j] = bracket(values, margins, j, j, {fresh}, t_quantile_);
      if (j == 0) found.low = std::min(found.low, end.limit);
      if (!end.converged || (j > 0 && !end.complete)) found.low.reset();
    }
    return end;
  }

  [[nodiscard]] SpectrumEnd listed(const End& end, double sign, double floor) const {
    SpectrumEnd list{{}, end.vectors.transpose()};
    for (const Interval& value : end.brackets)
      list.values.push_back(widen(missed_.widened(sign > 0 ? value : negated(value)), floor));
    return list;
  }

  static void list_eigenvalues(const End& low, const End& high, HessianResult& result) {
    std::vector<std::pair<double, double>> pairs;
    for (Index i = 0; i < low.values.size(); ++i)
      pairs.emplace_back(low.values(i), low.residuals(i));
    for (Index i = 0; i < high.values.size() && std::ssize(pairs) < result.parameters; ++i)
      pairs.emplace_back(-high.values(i), high.residuals(i));
    std::ranges::sort(pairs);
    for (const auto& [value, residual] : pairs)
      result.hessian.eigenvalues.push_back({value, 1, residual});
  }

  Objective& objective_;
  const Vector& point_;
  const EstimateOptions& estimate_;
  const MatrixFreePlan& plan_;
  const RunOptions& run_;
  Journal& journal_;
  std::string stage_ = "gradient";
  double share_ = 0;
  Draws draws_;
  double t_quantile_;
  MissedCurvature missed_{t_quantile_};
  Objective::Products hessian_;
  Objective::Products unseen_;  // on as many other samples
  Matrix normals_;
  Index size_;
  double norm_ = 0;   // of the Hessian, from below
  double floor_ = 0;  // of rounding, about
};

}  // namespace

std::optional<MatrixFreeFindings> analyze_matrix_free(Objective& objective, const Vector& point,
                                                      const EstimateOptions& estimate,
                                                      const RunOptions& run, HessianResult& result,
                                                      const MatrixFreePlan& plan) {
  Journal journal(run);
  for (Looks looks(estimate.stop, estimate.samples, plan.first_look);;) {
    const Stopwatch look_clock;
    result.samples = looks.range().count;
    result.precision = objective.precision();
    std::optional<MatrixFreeFindings> found;
    Look look;
    try {
      found = Analysis(objective, point, estimate, plan, looks, run, journal).fill(result);
      look.doubts = found->doubts;
    } catch (const Overflow&) {
      look.finite = false;
    }
    result.seconds = journal.clock.seconds();
    look.times = {.elapsed = result.seconds, .sampling = look_clock.seconds(), .analysis = 0};
    const AfterLook next = after_look(look, estimate, looks, result);
    if (next == AfterLook::kNextLook) continue;
    if (next == AfterLook::kRepeatInDouble) objective.set_precision(Precision::kDouble);
    if (objective.precision() == result.precision) return found;
  }
}

}  // namespace warmstart
