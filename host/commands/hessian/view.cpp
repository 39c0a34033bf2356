// How `hessian` shows its results.
#include <fmt/ranges.h>
#include "host/commands/hessian/command.hpp"
#include "host/commands/spectrum.hpp"
#include "host/io/array.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

std::string spectrum_text(const Json& eigenvalues) {
  constexpr std::size_t kLowest = 5;
  constexpr std::size_t kHighest = 2;
  std::vector<std::string> words;
  for (std::size_t i = 0; i < eigenvalues.size(); ++i) {
    if (i >= kLowest && i + kHighest < eigenvalues.size()) {
      if (i == kLowest) words.emplace_back("...");
      continue;
    }
    words.push_back(number_text(eigenvalues[i], "value"));
    if (const Json& times = required(eigenvalues[i], "multiplicity"); times > 1)
      words.back() += " (x" + times.dump() + ")";
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

std::string stop_text(const Json& stop) {
  const std::map<std::string, std::string> reasons{{"error", "the error is within its target"},
                                                   {"sign", "the sign is resolved"},
                                                   {"seconds", "out of time"},
                                                   {"samples", "out of samples"},
                                                   {"rounding", "at the limit of rounding"}};
  const auto rough = [&](const char* name) { return Cell::number(number(stop, name), 2).ascii(); };
  return fmt::format("{} after {}: {} +- {}{}", reasons.at(text(stop, "reason")),
                     counted(required(stop, "looks"), "look"), text(stop, "quantity"),
                     rough("error"),
                     has_value(stop, "target") ? ", target " + rough("target") : "");
}

std::string lanczos_text(const Json& lanczos) {
  return counted(required(lanczos, "products"), "product") +
         (required(lanczos, "converged") ? ", converged" : ", not converged");
}

std::string control_text(const Json& control) {
  constexpr double kLeastUsefulGain = 1.25;
  if (const double gain = number(control, "gain"); gain >= kLeastUsefulGain)
    return "cuts the smallest eigenvalue's variance about " + Cell::number(gain, 2).ascii() +
           " times";
  if (required(control, "loss") > 0 || required(control, "gradient") > 0)
    return "helps the loss or the gradient, but not the smallest eigenvalue";
  return "does little for the smallest eigenvalue here";
}

Fields hessian_fields() {
  const Fields verdict = verdict_fields();
  const Fields ends = end_fields();
  return {
      {.name = "loss",
       .terminal = "loss",
       .page = "loss",
       .sweep = {.label = "loss",
                 .order = 3,
                 .figure = "loss",
                 .companions = {{"closed form", "exact.loss", Mark::kDashed, 6}}}},
      {.name = "exact.loss",
       .terminal = "  closed form",
       .page = "loss, closed form",
       .text = [](const Json& exact) { return Cell::number(number(exact, "loss"), 9).ascii(); }},
      {"gradient", "gradient norm", "gradient norm"},
      {"subspace_error", "subspace error", "subspace error"},
      {.name = "parameters", .page = "parameters"},
      {.name = "eigenvalues",
       .terminal = "eigenvalues",
       .text =
           [](const Json& result) {
             return has_value(result, "lanczos") ? ""
                                                 : spectrum_text(required(result, "eigenvalues"));
           }},
      {.name = "lanczos",
       .terminal = "extreme eigenvalues",
       .text = [](const Json& result) { return spectrum_text(required(result, "eigenvalues")); }},
      {"trace", "trace", "trace"},
      {.name = "lanczos.products", .terminal = "Lanczos", .text = lanczos_text},
      ends[0],
      ends[1],
      {.name = "upper_bulk.to",
       .terminal = "upper bulk of m M",
       .sweep = {.label = "top of the upper bulk", .order = 5},
       .text =
           [](const Json& bulk) {
             return number_text(bulk, "from") + " to " + number_text(bulk, "to");
           }},
      {.name = "upper_bulk.from", .sweep = {.label = "foot of the upper bulk", .order = 4}},
      {"largest", "largest eigenvalue", "largest eigenvalue"},
      {.name = "exact.largest",
       .terminal = "  closed form",
       .page = "largest, closed form",
       .text =
           [](const Json& exact) {
             return with_error(number(exact, "largest"), number(exact, "error"));
           }},
      verdict[0],
      {.name = "exact.smallest",
       .terminal = "  closed form",
       .page = "smallest, closed form",
       .text =
           [](const Json& exact) {
             return with_error(number(exact, "smallest"), number(exact, "error"));
           }},
      {"squared.smallest", "  squared term N", "smallest of the squared term"},
      {"cross.smallest", "  cross term M", "smallest of the cross term"},
      {"gauss_newton.smallest", "  Gauss-Newton term", "smallest of the Gauss-Newton term"},
      {"gauss_newton.largest", "    its largest", "largest of the Gauss-Newton term"},
      {"rest.smallest", "  the rest", "smallest of the rest"},
      {"rest.largest", "    its largest", "largest of the rest"},
      verdict[1],
      {"modulo_symmetry.modes", "symmetry modes", "symmetry modes"},
      {"modulo_symmetry.smallest", "  smallest without", "smallest without them"},
      {.name = "modulo_symmetry.verdict", .terminal = "  verdict without", .text = verdict[1].text},
      {.name = "rounding_floor", .page = "rounding floor"},
      {.name = "control.gain",
       .terminal = "control",
       .page = "control variate",
       .text = control_text},
      {.name = "stop.reason", .terminal = "stopped", .page = "stopped by", .text = stop_text}};
}

std::string model_text(const Json& problem) {
  if (is_of_features(problem)) return counted(required(problem, "width"), "random feature");
  if (has_value(problem, "family")) return "the " + text(problem, "family") + " family";
  return fmt::format("d = {}{}, K = {}", text(problem, "latent_dim"),
                     has_value(problem, "subspaces")
                         ? " in " + counted(required(problem, "subspaces"), "subspace")
                         : "",
                     text(problem, "modes"));
}

std::string problem_text(const Json& result) {
  const Json& problem = required(result, "problem");
  const std::string weighting =
      has_value(problem, "weighting") ? text(problem, "weighting") : "score";
  const std::string times = has_value(problem, "times") ? text(problem, "times") : "uniform";
  const auto [low, high] = required(problem, "t").get<std::pair<double, double>>();
  return fmt::format(
      "The {} loss{} {}{}: D = {}, {}", text(problem, "loss"),
      weighting == "score" ? "" : " with " + weighting + " weighting",
      low == high ? fmt::format("at t = {:g}", low)
                  : fmt::format("over {}t in [{:g}, {:g}]", times == "uniform" ? "" : times + " ",
                                low, high),
      required(problem, "points") > 0 ? " on " + counted(required(problem, "points"), "point") : "",
      text(problem, "dim"), model_text(problem));
}

std::string hessian_summary(const Json& result) {
  std::string out =
      fmt::format("{}, {}\n{}", is_of_network(result) ? "A network's loss" : problem_text(result),
                  counted(required(result, "parameters"), "parameter"), method_line(result, ""));
  out += field_rows(result, hessian_view().fields);
  return out +
         (required(result, "method") == "exact"
              ? "\nErrors are the last two rules' difference; intervals also allow for rounding.\n"
              : "\n+- is one standard error. Intervals are 95% and allow for rounding.\n");
}

Plot spectrum_plot(const SavedRun& run) {
  const Json& result = run.result;
  const Json& eigenvalues = required(result, "eigenvalues");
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
  std::optional<std::string> bytes;
  if (has_value(result, "exact.largest")) bytes = run.file("exact_eigenvalues.npy");
  if (bytes) {
    const io::Array values = io::parse_npy(std::move(*bytes), "exact_eigenvalues.npy");
    for (Index i = 0; i < values.rows(); ++i)
      exact.add(1 + rank * (real(i) + 0.5) / real(values.rows()), values.at(i, 0));
  } else {
    for (const double x : {1.0, rank}) exact.add(x, number(optional(result, "exact.smallest")));
  }
  return {
      {"rank, from the smallest", Spacing::kLinear}, {"eigenvalue"}, {all, exact, smallest}, true};
}

/// The eigenvalues near the smallest, on a scale at which its interval shows.
Plot lower_end_plot(const Json& result) {
  Series lowest{"eigenvalues", Mark::kPoints};
  for (const Json& eigenvalue : required(result, "eigenvalues")) {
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
  if (has_value(result, "density")) {
    values = required(result, "density.nodes").get<std::vector<double>>();
    shares = required(result, "density.weights").get<std::vector<double>>();
    shares.resize(values.size());
  } else {
    for (const Json& eigenvalue : required(result, "eigenvalues")) {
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

void add_layers(const Json& result, Page& page) {
  Table table{"layers",
              "Each parameter's share of the squared length of the gradient, and of the "
              "eigenvectors at the two ends.",
              {"parameter", "entries", "gradient", "lowest vector", "highest vector"}};
  for (const Json& layer : required(result, "layers")) {
    table.rows.push_back({text(layer, "name"), cell(layer, "size")});
    for (const char* share : {"gradient_share", "lowest_share", "highest_share"})
      table.rows.back().push_back(Cell::number(number(layer, share), 3));
  }
  page.add(std::move(table));
  page.method += fmt::format(" The network is in {}, and a sample is one of its batches.",
                             text(result, "backend"));
  page.command = "warmstart.hessian(model=network, **warmstart.load(FOLDER).config)";
}

void fill_hessian(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  page.finding = verdict_sentence(result, "at this point");
  if (has_value(result, "modulo_symmetry.smallest"))
    page.finding =
        fmt::format("{} With those rotations it is {}.",
                    verdict_sentence(required(result, "modulo_symmetry"),
                                     "at this point, without the rotations that keep it"),
                    shown(result, "smallest"));
  if (has_value(result, "lanczos")) {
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
             spectrum_plot(run));
    if (number(result, "parameters") > 8)
      page.add("lower-end", "The lowest eight.", lower_end_plot(result));
  }
  add_end_figures(result, page);
  page.add("density",
           has_value(result, "density") ? "The spectral density, by stochastic Lanczos quadrature."
                                        : "The spectral density.",
           density_plot(result));
  page.add(summary_table(result, hessian_view().fields));
  add_end_table(result, "", "", page);
  if (is_of_network(result)) add_layers(result, page);
}

}  // namespace

const View& hessian_view() {
  static const View view{.title = "Hessian",
                         .fields = hessian_fields(),
                         .summary = hessian_summary,
                         .page = fill_hessian,
                         .sweep_page = [](const Json& points, const Keys& keys, Page& page) {
                           verdict_sweep(points, keys, hessian_view().fields, page);
                         }};
  return view;
}

}  // namespace warmstart::view
