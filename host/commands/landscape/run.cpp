// Many Hessians around one point: the convex radius, and scans over a line or a plane. Every point
// uses the same random numbers, so the curves are smooth.

#include "host/bad_input.hpp"
#include "host/commands/landscape/command.hpp"
#include "host/commands/problem_config.hpp"
#include "host/config/matrix_config.hpp"
#include "host/estimate/radius.hpp"
#include "host/models/mixture/directions.hpp"
#include "host/models/mixture/family.hpp"
#include "host/models/mixture/hessian.hpp"
#include "host/models/mixture/validate.hpp"
#include "host/models/mixture/worst_direction.hpp"
#include "host/models/score/data.hpp"
#include "host/runtime/backends.hpp"
#include "host/runtime/machine.hpp"
#include "host/runtime/session.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

constexpr Index kMostScanPoints = 1'000'000;

Keys landscape_keys() {
  const Keys axis{"vary", key::matrix("direction"), "from", "to", key::whole("count")};
  return point_tables() + Keys{key::table("radius", {key::whole(key::matrix("directions")), "reach",
                                                     key::whole("steps"), "tolerance", "search"}),
                               key::table("scan", {key::table("x", axis), key::table("y", axis)})};
}

enum class Vary { kBasis, kMeans, kBasisScale, kMeansScale, kFactorsScale };
Names names_of(Vary /*tag*/) {
  return {"basis", "means", "basis_scale", "means_scale", "factors_scale"};
}

/// One direction a row: over the free parameters, over a free basis alone, or over the basis and
/// the means.
Matrix read_directions(Section& table, const char* key, Config& config, Model model) {
  const Index free = parameter_count(model);
  const Index basis = model.free.basis ? model.basis.size() : free;
  model.free = {.basis = true, .means = true};
  const Index both = parameter_count(model);
  Matrix given = *read_matrix(table, key, config);
  const auto fits = [&] {
    return given.cols() == free || given.cols() == basis || given.cols() == both;
  };
  if (!fits()) given = given.transpose().reshaped(1, given.size()).eval();
  if (!fits() || given.rowwise().norm().minCoeff() == 0) {
    throw table.wrong(key, fmt::format("non-zero rows of {} numbers for the free parameters, or {} "
                                       "for the basis and the means",
                                       free, both));
  }
  return given;
}

struct Axis {
  Axis(Section table, Config& config, const Model& model) {
    if (!table.has("from") || !table.has("to")) {
      throw table.wrong(table.has("from") ? "to" : "from", "a number");
    }
    from = table.number("from", 0);
    to = table.number("to", 0);
    count = table.size("count", 21);
    if (!table.has("direction")) {
      vary = table.choice("vary", Vary::kBasisScale);
      return;
    }
    const Matrix rows = read_directions(table, "direction", config, model);
    if (rows.rows() > 1 || table.has("vary"))
      throw table.wrong("direction", "one direction, and no `vary`");
    direction = rows.row(0);
  }

  [[nodiscard]] double value(Index i) const {
    return count == 1
               ? from
               : std::lerp(from, to, static_cast<double>(i) / static_cast<double>(count - 1));
  }

  void apply(double x, Model& model) const {
    if (direction.size() > 0) {
      model = displaced(model, x * direction);
      return;
    }
    if (vary == Vary::kBasis) model.basis.setConstant(x);
    if (vary == Vary::kBasisScale) model.basis *= x;
    if (vary == Vary::kMeansScale) model.means *= x;
    std::vector<Matrix> factors;
    for_each_mode(parts_of(model), [&](Index k, const Part& part) {
      if (vary == Vary::kMeans) model.means.row(k).segment(part.column, part.width).setConstant(x);
      if (vary == Vary::kFactorsScale) factors.emplace_back(x * factor_of(model, k, part));
    });
    if (vary == Vary::kFactorsScale) model.factors = std::move(factors);
  }

  double from, to;
  Index count;
  Vary vary = Vary::kBasisScale;
  Vector direction;
};

class Explorer {
 public:
  Explorer(PointExperiment experiment, Section& root, Config& config)
      : experiment_(std::move(experiment)) {
    if (const FamilyKeys& keys = keys_of(root); &keys.family() != &mixture_family())
      throw bad_input(R"(only a mixture has a landscape, and model.family is "{}"; run hessian)",
                      keys.name());
    validate(experiment_.problem, experiment_.estimate);
    if (root.has("radius") || !root.has("scan")) read_radius(root, config);
    if (root.has("scan")) read_scan(root, config);
  }

  Json explore(const RunOptions& run) {
    const Stopwatch clock;
    run_ = run;
    workers_ = workers_for(experiment_.estimate, run);
    const HessianResult centre = measure(experiment_.problem.model, experiment_.problem.loss.kind);
    merge_warnings(warnings_, centre.warnings);
    Json result = run_json(centre, experiment_.estimate);
    result["smallest"] = to_json(smallest_without_symmetry(centre));
    result["verdict"] = name_of(verdict_without_symmetry(centre));
    if (directions.size() > 0) result["radius"] = radii(centre);
    if (!axes_.empty()) result["scan"] = scan();
    result["seconds"] = clock.seconds();
    result["warnings"] = warnings_;
    return result;
  }

  Matrix directions;  // of length 1, one a row
  Vector worst_direction;

 private:
  void read_radius(Section& root, Config& config) {
    Section table = root.child("radius");
    const Model& model = experiment_.problem.model;
    search_ = {.reach = table.number("reach", 1),
               .steps = table.size("steps", 16),
               .tolerance = table.number("tolerance", 1e-3)};
    if (!(search_.reach > 0)) throw table.wrong("reach", "a distance above 0");
    if (!(search_.tolerance > 0)) throw table.wrong("tolerance", "a number above 0");
    searching_ = table.flag("search", !holds_matrix(table, "directions"));
    if (holds_matrix(table, "directions")) {
      directions = read_directions(table, "directions", config, model);
    } else {
      const Index count = table.size("directions", 8);
      const Index size = parameter_count(model);
      require_memory(8 * static_cast<double>(count) * static_cast<double>(size),
                     "lower radius.directions");
      directions =
          random_normal(count, size, experiment_.estimate.seed, kernels::Purpose::kDirections);
    }
    directions.rowwise().normalize();
  }

  void read_scan(Section& root, Config& config) {
    Section table = root.child("scan");
    const Problem& problem = experiment_.problem;
    double points = 1;
    for (const char* key : {"x", "y"}) {
      if (!axes_.empty() && !table.has(key)) break;
      axes_.emplace_back(table.child(key), config, problem.model);
      const Axis& axis = axes_.back();
      points *= static_cast<double>(axis.count);
      if (problem.model.constraint == Constraint::kOrthonormal && axis.direction.size() == 0 &&
          (axis.vary == Vary::kBasis || axis.vary == Vary::kBasisScale)) {
        throw bad_input("scan.{}.vary would leave model.constraint; give a direction", key);
      }
      if (axis.vary == Vary::kFactorsScale)
        validate_general(problem.model.symmetric, experiment_.estimate);
    }
    if (points > kMostScanPoints)
      throw bad_input("the scan has {:g} points; lower count to 1e6 in all", points);
  }

  HessianResult measure(const Model& model, LossKind kind) {
    Problem problem{experiment_.problem.data, model, experiment_.problem.loss};
    problem.loss.kind = kind;
    RunOptions run{.backend = run_.backend, .threads = run_.threads};
    if (run_.progress)
      run.progress = [&](const std::string& /*stage*/, double /*share*/) {
        run_.progress(stage_, share_);
      };
    return hessian_on(workers_.value(), problem, experiment_.estimate, run);
  }

  /// The next Hessians pass this on.
  void report(const char* stage, Index done, Index count) {
    stage_ = stage;
    share_ = static_cast<double>(done) / static_cast<double>(count);
  }

  Json radii(const HessianResult& centre) {
    const Verdict start = verdict_without_symmetry(centre);
    const Problem& problem = experiment_.problem;
    if (start == Verdict::kUnresolved) {
      warn(warnings_, "the verdict at the point itself is unresolved, so it has no radius");
    }
    Json each = Json::array();
    Radius least{search_.reach, {}};
    const auto include = [&](const Radius& radius) -> Json {
      least.low = std::min(least.low, radius.low);
      if (radius.high) least.high = std::min(*radius.high, least.high.value_or(*radius.high));
      return {{"low", radius.low}, {"high", to_json(radius.high)}};
    };
    WorstDirection worst;
    const HessianAt hessian_at = [&](const Model& model) {
      return measure(model, problem.loss.kind);
    };
    for (Index i = 0; i < directions.rows(); ++i) {
      report("radius", i, directions.rows());
      const Radius radius = find_radius(start, search_, [&](double distance) {
        return verdict_without_symmetry(
            hessian_at(displaced(problem.model, distance * directions.row(i))));
      });
      each.push_back(include(radius));
      if (i == 0 || sooner(radius, worst.radius)) worst = {directions.row(i), radius};
    }
    Json json = {{"low", nullptr}, {"high", nullptr}, {"directions", std::move(each)}};
    if (searching_ && start != Verdict::kUnresolved) {
      report("searching for the worst direction", 0, 1);
      worst =
          find_worst_direction(workers_.value(), problem, experiment_.estimate,
                               resolve_threads(run_.threads), centre, search_, hessian_at, worst);
      json["worst"] = include(worst.radius);
      worst_direction = worst.direction;
    }
    json.update({{"low", least.low}, {"high", to_json(least.high)}});
    return json;
  }

  /// Both losses, where the data allows them.
  Json scan() {
    const Data& data = experiment_.problem.data;
    std::vector<LossKind> kinds;
    if (experiment_.problem.loss.kind == LossKind::kTeacher) {
      kinds.push_back(LossKind::kTeacher);
    } else if (data.points.size() == 0 &&
               score_obstacle(data, experiment_.problem.model.symmetric, experiment_.estimate)
                   .empty()) {
      kinds.push_back(LossKind::kScore);
    }
    if (data.law == Law::kForward) kinds.push_back(LossKind::kDenoising);
    const Axis& x = axes_.front();
    const Index count = x.count * (axes_.size() > 1 ? axes_[1].count : 1);
    Json points = Json::array();
    for (Index i = 0; i < count; ++i) {
      report("scan", i, count);
      Model model = experiment_.problem.model;
      Json point = {{"x", x.value(i % x.count)}};
      x.apply(point["x"], model);
      if (axes_.size() > 1) axes_[1].apply(point["y"] = axes_[1].value(i / x.count), model);
      for (const LossKind kind : kinds) {
        const HessianResult result = measure(model, kind);
        point[name_of(kind)] = {{"loss", to_json(result.loss)},
                                {"smallest", to_json(smallest_without_symmetry(result))},
                                {"verdict", name_of(verdict_without_symmetry(result))}};
      }
      points.push_back(std::move(point));
    }
    return points;
  }

  PointExperiment experiment_;
  Warnings warnings_;
  RunOptions run_;
  std::optional<Workers> workers_;
  RadiusSearch search_;
  bool searching_ = false;
  const char* stage_ = "the point itself";
  double share_ = 0;
  std::vector<Axis> axes_;
};

/// The columns are the points' dotted names.
std::string scan_csv(const Json& points) {
  Json names = Json::array();
  for_each_leaf(points[0],
                [&](const std::string& name, const Json& /*value*/) { names.push_back(name); });
  std::string text = csv_line(names);
  for (const Json& point : points) text += csv_line(point.flatten());
  return text;
}

FinishedRun run_landscape(Config config, const RunOptions& run) {
  Section root(config.root, "", landscape_keys());
  const kernels::SerialBlas serial;
  Explorer explorer(read_point(root, config, 100'000, resolve_threads(run.threads)), root, config);
  Json result = explorer.explore(run);
  const auto files = [directions = std::move(explorer.directions),
                      worst = std::move(explorer.worst_direction)](RunFolder& folder,
                                                                   const Json& saved) {
    if (directions.size() > 0) folder.add_matrix("directions.npy", directions);
    if (worst.size() > 0) folder.add_vector("worst_direction.npy", worst);
    if (saved.contains("scan")) folder.add_text("landscape.csv", scan_csv(saved["scan"]));
  };
  return {.result = std::move(result), .config = std::move(config), .files = files};
}

}  // namespace

Command landscape_command() {
  return {.name = "landscape",
          .help = "The convex radius, and the loss and verdict over a line or plane",
          .keys = landscape_keys(),
          .files = {"directions.npy", "worst_direction.npy", "landscape.csv"},
          .run = run_landscape,
          .view = &view::landscape_view()};
}

}  // namespace warmstart
