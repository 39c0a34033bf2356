#include "host/view/sweep_page.hpp"

#include <cmath>
#include "host/bad_input.hpp"
#include "host/run/sweep_table.hpp"

namespace warmstart::view {
namespace {

constexpr std::size_t kMostCurves = 6;

std::string noun_of(const Field& field) {
  return field.sweep.noun.empty() ? field.sweep.label : field.sweep.noun;
}

std::string caption_of(const Field& field) {
  return field.sweep.caption.empty() ? "The " + noun_of(field) : field.sweep.caption;
}

}  // namespace

SweptKey::SweptKey(const Json& points, std::string key) : name(std::move(key)) {
  std::map<std::string, std::size_t> places;
  for (const Json& point : points) {
    const Json& value = point.at("settings").at(name);
    if (places.emplace(json_text(value), 0).second) values.push_back(value);
    numeric = numeric && value.is_number();
  }
  if (numeric) std::sort(values.begin(), values.end());
  for (std::size_t place = 0; place < values.size(); ++place)
    places[json_text(values[place])] = place;
  for (const Json& point : points) of.push_back(places[json_text(point["settings"][name])]);
}

std::string SweptKey::label(std::size_t place) const {
  return values[place].is_number() ? Cell::number(number(values[place]), 3).plain()
                                   : setting_label(values[place], place);
}

double SweptKey::x(std::size_t point) const {
  return numeric ? number(values[of[point]]) : static_cast<double>(of[point]);
}

std::vector<std::string> SweptKey::labels() const {
  std::vector<std::string> all;
  for (std::size_t place = 0; place < values.size(); ++place) all.push_back(label(place));
  return all;
}

/// Values that are spaced by factors get a log scale.
render::Axis SweptKey::axis() const {
  if (!numeric) return {name, Spacing::kLinear, labels()};
  const double first = number(values.front());
  const double last = number(values.back());
  const double middle =
      (number(values[(values.size() - 1) / 2]) + number(values[values.size() / 2])) / 2;
  return {name, first > 0 && last >= 8 * first && middle < 0.38 * (first + last)
                    ? Spacing::kLog
                    : Spacing::kLinear};
}

SweepPage::SweepPage(const Json& points, const Fields& fields, Page& page, Part part)
    : fields(fields), points_(points), page_(page), part_(part) {
  std::erase_if(this->fields,
                [&](const Field& field) { return field.sweep.label.empty() || !has(field.name); });
  std::ranges::stable_sort(this->fields, {}, [](const Field& field) { return field.sweep.order; });
  for (const auto& setting : points_.at(0).at("settings").items())
    keys.emplace_back(points_, setting.key());
  if (keys.empty())
    throw bad_input("{} is damaged, since its points have no settings; run it again with --force",
                    kResultFile);
  std::ranges::stable_sort(keys, [](const SweptKey& a, const SweptKey& b) {
    return std::tuple(a.values.size() > 1, a.numeric, a.values.size()) >
           std::tuple(b.values.size() > 1, b.numeric, b.values.size());
  });
  std::map<std::vector<std::size_t>, std::vector<std::size_t>> groups;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    std::vector<std::size_t> others;
    for (std::size_t k = 1; k < keys.size(); ++k) others.push_back(keys[k].of[i]);
    groups[others].push_back(i);
  }
  for (auto& group : groups) {
    std::ranges::stable_sort(group.second, {}, [&](std::size_t i) { return keys[0].of[i]; });
    curves.push_back(std::move(group.second));
  }
}

void SweepPage::fill(const std::string& finding) {
  page_.finding = finding;
  for (const Field& field : fields) {
    if (field.sweep.figure.empty()) continue;
    if (keys.size() > 1 && keys[1].values.size() > 2) add_map(field);
    add_curves(field);
  }
  add_table();
}

const Json& SweepPage::part(std::size_t point, const std::string& name) const {
  return part_ != nullptr ? part_(points_[point], name) : points_[point];
}

bool SweepPage::has(const std::string& name) const {
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (!at(part(i, name), name).is_null()) return true;
  }
  return false;
}

std::string SweepPage::lowest() const { return lowest(fields.empty() ? nullptr : fields.data()); }

double SweepPage::value(std::size_t i, const std::string& name) const {
  Series one;
  add_point(one, 0, part(i, name), name);
  return one.y[0];
}

std::string SweepPage::settings(std::size_t i, std::size_t first) const {
  std::string words;
  for (std::size_t k = first; k < keys.size(); ++k) {
    if (keys[k].values.size() == 1 && k > 0) continue;
    words += fmt::format("{}{} = {}", words.empty() ? "" : ", ", keys[k].name,
                         keys[k].label(keys[k].of[i]));
  }
  return words;
}

/// What the bands of a figure, or the brackets of the table, stand for.
std::string SweepPage::spread() const {
  return medians ? "reach from the lowest start to the highest, around the median"
                 : "are 95% intervals";
}

std::string SweepPage::lowest(const Field* field) const {
  if (field == nullptr) return fmt::format("The sweep has {} points.", points_.size());
  std::size_t best = 0;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (std::isnan(value(best, field->name)) || value(i, field->name) < value(best, field->name))
      best = i;
  }
  return fmt::format("Of {} points, the lowest {}{} is {}, at {}.", points_.size(),
                     medians ? "median " : "", noun_of(*field),
                     medians ? Cell::number(value(best, field->name)).plain()
                             : shown(part(best, field->name), field->name),
                     settings(best, 0));
}

std::vector<std::size_t> SweepPage::few_of(std::size_t count) {
  const std::size_t kept = count <= kMostCurves ? count : kMostCurves - 2;
  std::vector<std::size_t> places;
  for (std::size_t c = 0; c < kept; ++c)
    places.push_back(kept == 1 ? 0 : c * (count - 1) / (kept - 1));
  return places;
}

void SweepPage::add_curves(const Field& field) {
  const SweptKey& key = keys[0];
  Plot plot{key.axis(), {field.sweep.label}, {}, field.sweep.has_verdict};
  const std::vector<std::size_t> chosen = few_of(curves.size());
  const bool alone = chosen.size() == 1;
  const auto add = [&](std::size_t c, const std::string& label, const std::string& path, Mark mark,
                       int colour) {
    Series& series = plot.series.emplace_back(
        Series{label, key.numeric || mark == Mark::kDashed ? mark : Mark::kPoints, colour});
    for (const std::size_t i : curves[chosen[c]]) add_point(series, key.x(i), part(i, path), path);
  };
  for (std::size_t c = 0; c < chosen.size(); ++c) {
    add(c, alone ? "simulated" : settings(curves[chosen[c]][0], 1), field.name, Mark::kMarkedLine,
        static_cast<int>(c));
    for (const Companion& other : field.sweep.companions) {
      if (alone || other.with_every_curve)
        add(c, c + 1 == chosen.size() ? other.label : "", other.name, other.mark, other.colour);
    }
  }
  page_.add(field.sweep.figure + suffix,
            caption_of(field) +
                (chosen.size() < curves.size()
                     ? fmt::format(", for {} of {} settings", chosen.size(), curves.size())
                     : "") +
                (plot.has_bands() ? ". Bands and bars " + spread() + "." : "."),
            plot);
}

void SweepPage::add_map(const Field& field) {
  const SweptKey& x = keys[0];
  const SweptKey& y = keys[1];
  render::HeatMap map{.x_label = x.name,
                      .y_label = y.name,
                      .value_label = field.sweep.label,
                      .columns = x.labels(),
                      .rows = y.labels(),
                      .values = std::vector(x.values.size() * y.values.size(), std::nan("")),
                      .inside = "convex",
                      .unsure = "unresolved"};
  if (field.sweep.has_verdict) map.regions.resize(map.values.size());
  std::string fixed;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (std::any_of(keys.begin() + 2, keys.end(),
                    [&](const SweptKey& key) { return key.of[i] > 0; }))
      continue;
    fixed = settings(i, 2);
    const std::size_t place = y.of[i] * x.values.size() + x.of[i];
    map.values[place] = value(i, field.name);
    if (map.regions.empty()) continue;
    const std::string verdict = text(part(i, "verdict"), "verdict");
    if (verdict == "convex") map.regions[place] = render::Region::kInside;
    if (verdict == "unresolved") map.regions[place] = render::Region::kUnsure;
  }
  page_.figures.push_back({field.sweep.figure + suffix + "-map",
                           caption_of(field) + (fixed.empty() ? "" : ", at " + fixed) + ".",
                           map.svg()});
}

void SweepPage::add_table() {
  Table table{"points" + suffix,
              table_caption + ". ± is one standard error, and brackets " + spread() + ".",
              {}};
  for (const SweptKey& key : keys) table.columns.push_back(key.name);
  for (const Field& field : fields) table.columns.emplace_back(field.sweep.label);
  table.columns.emplace_back("error");
  for (const std::vector<std::size_t>& curve : curves) {
    for (const std::size_t i : curve) {
      std::vector<Cell>& row = table.rows.emplace_back();
      for (const SweptKey& key : keys) {
        const Json& setting = key.values[key.of[i]];
        row.push_back(setting.is_number() ? Cell::number(number(setting), 6)
                                          : key.label(key.of[i]));
      }
      for (const Field& field : fields) row.push_back(cell(part(i, field.name), field.name));
      row.emplace_back(text(points_[i], "error"));
    }
  }
  page_.add(std::move(table));
}

}  // namespace warmstart::view
