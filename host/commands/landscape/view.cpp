// How `landscape` shows its results.
#include "host/commands/hessian/command.hpp"
#include "host/commands/landscape/command.hpp"
#include "host/view/parts.hpp"
#include "host/view/terminal.hpp"

namespace warmstart::view {
namespace {

constexpr std::array kLossKinds{"score", "teacher", "denoising"};

std::string radius_text(const Json& radius) {
  if (required(radius, "high").is_null()) return "at least " + number_text(radius, "low");
  return fmt::format("between {} and {}", number_text(radius, "low"), number_text(radius, "high"));
}

/// A table for a line, and a map of verdicts for a plane.
std::string scan_text(const Json& points) {
  std::string out;
  for (const char* kind : kLossKinds) {
    if (!has_value(points[0], kind)) continue;
    if (!has_value(points[0], "y")) {
      Table line{"", "", {"x", fmt::format("{} loss", kind), "smallest eigenvalue"}};
      for (const Json& point : points) {
        const Json& own = required(point, kind);
        line.rows.push_back({cell(point, "x"), measured_text(required(own, "loss")),
                             interval_text(required(own, "smallest"))});
      }
      out += line.ascii();
      continue;
    }
    out += fmt::format("\nThe {} loss, x from {} to {}: + convex, - nonconvex, ? unresolved", kind,
                       number_text(points[0], "x"), number_text(points.back(), "x"));
    for (const Json& point : points) {
      if (required(point, "x") == required(points[0], "x"))
        out += fmt::format("\ny = {:<9}", number_text(point, "y"));
      const Json& verdict = required(required(point, kind), "verdict");
      out += verdict == "unresolved" ? " ?" : (verdict == "convex" ? " +" : " -");
    }
    out += "\n";
  }
  return out;
}

Fields landscape_fields() {
  Fields fields = verdict_fields();
  fields.push_back({.name = "radius.low",
                    .terminal = "it lasts a distance",
                    .sweep = {.label = "radius",
                              .order = 3,
                              .figure = "radius",
                              .columns = {"radius.low", "radius.high"},
                              .caption = "How far each point's own verdict, convex or not, held in "
                                         "the directions tried. This is an upper bound on the "
                                         "radius, or the reach where the verdict never changed"},
                    .text = radius_text});
  fields.push_back({.name = "radius.worst.low", .terminal = "  worst found", .text = radius_text});
  return fields;
}

std::string landscape_summary(const Json& result) {
  std::string out = method_line(result, " a point");
  out += field_rows(result, landscape_view().fields);
  if (has_value(result, "radius")) {
    int count = 0;
    for (const Json& radius : required(result, "radius.directions")) {
      out += row(fmt::format("  direction {}", ++count), radius_text(radius));
    }
    out += "\nThe distances are along these directions. Another may give a shorter one.\n";
  }
  return has_value(result, "scan") ? out + scan_text(required(result, "scan")) : out;
}

std::string axis_name(const toml::table& settings, const char* axis) {
  const std::string vary = settings["scan"][axis]["vary"].value_or("");
  const std::map<std::string, std::string> names{{"basis", "entries of the basis"},
                                                 {"means", "entries of the means"},
                                                 {"basis_scale", "scale of the basis"},
                                                 {"means_scale", "scale of the means"},
                                                 {"factors_scale", "scale of the factors"}};
  return fmt::format("{}, {}", axis,
                     names.contains(vary) ? names.at(vary) : "distance along its direction");
}

void fill_landscape(const SavedRun& run, Page& page) {
  const Json& result = run.result;
  std::string finding = verdict_sentence(result, "at the centre");
  if (has_value(result, "radius")) {
    finding += fmt::format(
        " That verdict lasts for a distance of {}{} in every direction tried; another may give "
        "less.",
        has_value(result, "radius.high") ? "" : "at least ", shown(result, "radius.low"));
    Table radii{"radius",
                "Along each direction the verdict holds up to low, and is the opposite at high.",
                {"direction", "low", "high"}};
    for (const Json& radius : required(result, "radius.directions"))
      radii.rows.push_back({Cell::number(static_cast<double>(radii.rows.size() + 1)),
                            cell(radius, "low"), cell(radius, "high")});
    if (const Json& worst = optional(result, "radius.worst"); !worst.is_null())
      radii.rows.push_back({"worst found", cell(worst, "low"), cell(worst, "high")});
    page.add(std::move(radii));
  }
  const toml::table settings = parse_config(page.settings, kConfigFile).root;
  for (const std::string kind : kLossKinds) {
    Json points = Json::array();
    for (const Json& point : optional(result, "scan")) {
      if (!has_value(point, kind)) break;
      points.push_back(required(point, kind));
      for (const char* axis : {"x", "y"}) {
        if (has_value(point, axis))
          points.back()["settings"][axis_name(settings, axis)] = required(point, axis);
      }
    }
    if (points.empty()) continue;
    verdict_sweep(points, {}, hessian_view().fields, page, kind);
    finding += " " + page.finding;
  }
  page.finding = finding;
}

}  // namespace

const View& landscape_view() {
  static const View view{.title = "Landscape",
                         .fields = landscape_fields(),
                         .summary = landscape_summary,
                         .page = fill_landscape,
                         .sweep_page = [](const Json& points, const Keys& keys, Page& page) {
                           verdict_sweep(points, keys, landscape_view().fields, page);
                         }};
  return view;
}

}  // namespace warmstart::view
