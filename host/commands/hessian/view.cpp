// The pages of `hessian` and `landscape`.
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

std::string verdict_sentence(const Json& curvature, const char* where) {
  const std::string verdict = text(curvature, "verdict");
  return fmt::format("{} {}: the smallest eigenvalue is {}.",
                     verdict == "unresolved" ? "Convexity is unresolved" : "The loss is " + verdict,
                     where, shown(curvature, "smallest"));
}

Plot spectrum_plot(const Json& result) {
  const Json& eigenvalues = at(result, "eigenvalues");
  const double parameters = number(result, "parameters");
  Series all{"eigenvalues", parameters <= 100 ? Mark::kPoints : Mark::kLine};
  double rank = 0;
  for (const Json& eigenvalue : eigenvalues) {
    const double times = number(eigenvalue, "multiplicity");
    const double step = all.mark == Mark::kPoints && times <= 100 ? 1 : std::max(1.0, times - 1);
    for (int k = 0; k < 100 && k * step < times; ++k)
      all.add(rank + 1 + k * step, number(eigenvalue, "value"));
    rank += times;
  }
  Series smallest{"smallest, with its 95% interval", Mark::kPoints, 1};
  add_point(smallest, 1, result, "smallest");
  Series exact{"closed form", Mark::kDashed, 2};
  for (const double x : {1.0, rank}) exact.add(x, number(result, "exact.smallest"));
  return {
      {"rank, from the smallest", Spacing::kLinear}, {"eigenvalue"}, {all, exact, smallest}, true};
}

/// The eigenvalues near the smallest, on a scale at which its interval shows.
Plot lower_end_plot(const Json& result) {
  Series lowest{"eigenvalues", Mark::kPoints};
  for (const Json& eigenvalue : at(result, "eigenvalues")) {
    for (int k = 0; k < number(eigenvalue, "multiplicity") && lowest.x.size() < 8; ++k)
      lowest.add(static_cast<double>(lowest.x.size()) + 1, number(eigenvalue, "value"));
  }
  Series smallest{"smallest, with its 95% interval", Mark::kPoints, 1};
  add_point(smallest, 1, result, "smallest");
  return {{"rank, from the smallest", Spacing::kLinear},
          {"eigenvalue", Spacing::kLinear},
          {lowest, smallest}};
}

Plot density_plot(const Json& result) {
  constexpr int kBins = 40;
  std::vector<double> values;
  std::vector<double> shares;
  if (result.contains("density")) {
    values = result.at("density").at("nodes").get<std::vector<double>>();
    shares = result.at("density").at("weights").get<std::vector<double>>();
    shares.resize(values.size());
  } else {
    for (const Json& eigenvalue : at(result, "eigenvalues")) {
      values.push_back(number(eigenvalue, "value"));
      shares.push_back(number(eigenvalue, "multiplicity") / number(result, "parameters"));
    }
  }
  const render::Scale scale(values, {}, Spacing::kAuto);
  Series bars{"", Mark::kBars};
  for (int bin = 0; bin < kBins; ++bin)
    bars.add(scale.value_at((bin + 0.5) / kBins), 0, scale.value_at(1.0 * bin / kBins),
             scale.value_at((bin + 1.0) / kBins));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (scale.shows(values[i]))
      bars.y[std::min(kBins - 1, static_cast<int>(kBins * scale.place(values[i])))] += shares[i];
  }
  std::vector<double> filled = bars.y;
  std::erase(filled, 0.0);
  const bool wide = !filled.empty() && std::ranges::max(filled) > 40 * std::ranges::min(filled);
  return {{"eigenvalue", scale.spacing(), {}, scale.linear_below()},
          {"share of the eigenvalues", wide ? Spacing::kLog : Spacing::kLinear},
          {bars},
          !wide};
}

std::string axis_name(const toml::table& settings, const char* axis) {
  const std::string vary = settings["scan"][axis]["vary"].value_or("");
  const std::map<std::string, std::string> names{{"basis", "entries of the basis"},
                                                 {"means", "entries of the means"},
                                                 {"basis_scale", "scale of the basis"},
                                                 {"means_scale", "scale of the means"}};
  return fmt::format("{}, {}", axis,
                     names.contains(vary) ? names.at(vary) : "distance along its direction");
}

}  // namespace

void fill_hessian(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  page.finding = verdict_sentence(result, "at this point");
  if (!at(result, "modulo_symmetry.smallest").is_null())
    page.finding += fmt::format(" Without the rotations that keep the loss it is {}, so {}.",
                                shown(result, "modulo_symmetry.smallest"),
                                text(result, "modulo_symmetry.verdict"));
  if (result.contains("lanczos")) {
    Series ends{"", Mark::kPoints};
    add_point(ends, 0, result, "smallest");
    add_point(ends, 1, result, "largest");
    page.add("spectrum", "The two ends of the spectrum, by Lanczos, with 95% intervals.",
             {{"end of the spectrum", Spacing::kLinear, {"smallest", "largest"}},
              {"eigenvalue", Spacing::kLinear},
              {ends},
              true});
  } else {
    page.add("spectrum",
             fmt::format("All {} eigenvalues of the expected Hessian.", text(result, "parameters")),
             spectrum_plot(result));
    if (number(result, "parameters") > 8)
      page.add("lower-end", "The lowest eight.", lower_end_plot(result));
  }
  page.add("density",
           result.contains("density") ? "The spectral density, by stochastic Lanczos quadrature."
                                      : "The spectral density.",
           density_plot(result));
  page.add(summary_table(result, {{"loss", "loss"},
                                  {"loss, closed form", "exact.loss"},
                                  {"gradient norm", "gradient"},
                                  {"subspace error", "subspace_error"},
                                  {"parameters", "parameters"},
                                  {"smallest eigenvalue", "smallest"},
                                  {"smallest, closed form", "exact.smallest"},
                                  {"verdict", "verdict"},
                                  {"symmetry modes", "modulo_symmetry.modes"},
                                  {"smallest without them", "modulo_symmetry.smallest"},
                                  {"smallest of the squared term", "squared.smallest"},
                                  {"smallest of the cross term", "cross.smallest"},
                                  {"largest eigenvalue", "largest"},
                                  {"trace", "trace"},
                                  {"rounding floor", "rounding_floor"},
                                  {"stopped by", "stop.reason"}}));
}

void fill_landscape(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  std::string finding = verdict_sentence(result, "at the centre");
  if (result.contains("radius")) {
    finding += fmt::format(
        " That verdict lasts for a distance of {}{} in every direction tried; another may give "
        "less.",
        at(result, "radius.high").is_null() ? "at least " : "", shown(result, "radius.low"));
    Table radii{"radius",
                "Along each direction the verdict holds up to low, and is the opposite at high.",
                {"direction", "low", "high"}};
    for (const Json& radius : at(result, "radius.directions"))
      radii.rows.push_back({Cell::number(static_cast<double>(radii.rows.size() + 1)),
                            cell(radius, "low"), cell(radius, "high")});
    if (const Json& worst = at(result, "radius.worst"); !worst.is_null())
      radii.rows.push_back({"worst found", cell(worst, "low"), cell(worst, "high")});
    page.add(std::move(radii));
  }
  const toml::table settings = parse_config(page.settings, kConfigFile).root;
  for (const std::string kind : {"score", "denoising"}) {
    Json points = Json::array();
    for (const Json& point : at(result, "scan")) {
      if (!point.contains(kind)) break;
      points.push_back(point[kind]);
      for (const char* axis : {"x", "y"}) {
        if (point.contains(axis))
          points.back()["settings"][axis_name(settings, axis)] = point[axis];
      }
    }
    if (points.empty()) continue;
    fill_sweep({points, "-" + kind, "the " + kind + " loss"}, page);
    finding += " " + page.finding;
  }
  page.finding = finding;
}

}  // namespace warmstart::view
