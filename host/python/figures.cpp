// A report's page, and the content of its figures as JSON, from which matplotlib draws them again.
#include <nanobind/stl/array.h>

#include "host/config/json.hpp"
#include "host/python/bindings.hpp"
#include "host/render/page.hpp"

namespace warmstart::python {
namespace {

Json scale_json(const render::Scale& scale) {
  const std::array spacings{"", "linear", "log", "symlog"};
  return {{"spacing", spacings.at(static_cast<int>(scale.spacing()))},
          {"linear_below", scale.linear_below()},
          {"limits", {scale.value_at(0), scale.value_at(1)}}};
}

Json axis_json(const render::Axis& axis, const render::Scale& scale) {
  return {{"label", axis.label}, {"names", axis.names}, {"scale", scale_json(scale)}};
}

Json content_json(const render::Plot& plot) {
  const std::array marks{"line", "dashed", "points", "marked line", "cloud", "bars"};
  Json series = Json::array();
  for (const render::Series& each : plot.series) {
    series.push_back({{"label", each.label},
                      {"mark", marks.at(static_cast<int>(each.mark))},
                      {"colour", each.shade()},
                      {"shape", std::max(each.colour, 0)},
                      {"x", each.x},
                      {"y", each.y},
                      {"low", each.low},
                      {"high", each.high}});
  }
  return {{"kind", "plot"},
          {"x", axis_json(plot.x, plot.scale(true))},
          {"y", axis_json(plot.y, plot.scale(false))},
          {"series", series},
          {"zero_line", plot.zero_line}};
}

Json content_json(const render::HeatMap& map) {
  return {{"kind", "map"},
          {"x", {{"label", map.x_label}, {"names", map.columns}}},
          {"y", {{"label", map.y_label}, {"names", map.rows}}},
          {"label", map.value_label},
          {"scale", scale_json(map.scale())},
          {"values", map.values},
          {"regions", map.regions},
          {"inside", map.inside},
          {"unsure", map.unsure}};
}

Json content_json(const render::Picture& picture) {
  return {{"kind", "picture"},
          {"png", std::vector<std::uint8_t>(picture.png.begin(), picture.png.end())},
          {"labels", picture.labels}};
}

/// Each row has a step, the value, its two ends and the limit of stability. NaN leaves a gap.
render::Drawing sharpness_curve(const std::vector<std::array<double, 5>>& rows,
                                const std::string& label, const std::string& caption) {
  render::Series curve{label, render::Mark::kMarkedLine};
  render::Series limit{"limit of stability", render::Mark::kDashed, 1};
  for (const auto& row : rows) {
    curve.add(row[0], row[1], row[2], row[3]);
    limit.add(row[0], row[4]);
  }
  render::Page page;
  page.add("sharpness", caption,
           render::Plot{{"step", render::Spacing::kLinear}, {label}, {curve, limit}});
  return page.figures.at(0);
}

}  // namespace

void bind_page(nb::module_& module) {
  module.def("sharpness_curve", sharpness_curve);
  nb::class_<render::Drawing>(module, "Drawing")
      .def_ro("name", &render::Drawing::name)
      .def_ro("caption", &render::Drawing::caption)
      .def_ro("svg", &render::Drawing::svg)
      .def("content", [](const render::Drawing& self) {
        return json_text(
            std::visit([](const auto& content) { return content_json(content); }, self.content));
      });
  nb::class_<render::Page>(module, "Page")
      .def_ro("finding", &render::Page::finding)
      .def_ro("figures", &render::Page::figures, nb::rv_policy::copy)
      .def("fragment", &render::Page::fragment)
      .def("files", &render::Page::files);
}

}  // namespace warmstart::python
