#include "host/view/sweep_page.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include "host/bad_input.hpp"
#include "host/run/sweep_table.hpp"

namespace warmstart::view {
namespace {

constexpr std::size_t kMostCurves = 6;

/// Baselines that differ by this share are one, but for rounding.
constexpr double kSameBaseline = 1e-4;

}  // namespace

SweptKey::SweptKey(const Json& points, std::string key, const Keys& known)
    : name(std::move(key)), words(label_of(known, name)) {
  std::map<std::string, std::size_t> places;
  for (const Json& point : points) {
    const Json& value = required(point, "settings").at(name);
    if (places.emplace(json_text(value), 0).second) values.push_back(value);
    numeric = numeric && value.is_number();
  }
  if (numeric) std::sort(values.begin(), values.end());
  for (std::size_t place = 0; place < values.size(); ++place)
    places[json_text(values[place])] = place;
  for (const Json& point : points)
    of.push_back(places[json_text(required(point, "settings").at(name))]);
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
  constexpr double kLeastRatio = 8;
  constexpr double kLowMedian = 0.38;  // equal steps give 0.5
  if (!numeric) return {words, Spacing::kLinear, labels()};
  const double first = number(values.front());
  const double last = number(values.back());
  const double middle =
      median(Vector::NullaryExpr(std::ssize(values), [&](Index i) { return number(values[i]); }));
  const bool by_factors =
      first > 0 && last >= kLeastRatio * first && middle < kLowMedian * (first + last);
  return {words, by_factors ? Spacing::kLog : Spacing::kLinear};
}

SweepPage::SweepPage(const Json& points, const Keys& known, const Fields& fields, Page& page,
                     Part part)
    : fields(fields), points_(points), known_(known), page_(page), part_(part) {
  std::erase_if(this->fields,
                [&](const Field& field) { return field.sweep.label.empty() || !has(field.name); });
  std::ranges::stable_sort(this->fields, {}, [](const Field& field) { return field.sweep.order; });
  for (const auto& setting : required(points_.at(0), "settings").items())
    keys.emplace_back(points_, setting.key(), known);
  if (keys.empty())
    throw bad_input("{} is damaged, since its points have no settings; run it again with --force",
                    kResultFile);
  std::ranges::stable_sort(keys, [](const SweptKey& a, const SweptKey& b) {
    return std::tuple(a.values.size() > 1, a.numeric, a.values.size() > 2 && a.counts_points(),
                      a.values.size()) > std::tuple(b.values.size() > 1, b.numeric,
                                                    b.values.size() > 2 && b.counts_points(),
                                                    b.values.size());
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
    // A map has no bands, so it does not lead where they matter.
    if (has_map() && centre.empty()) add_map(field);
    add_curves(field);
    if (has_map() && !centre.empty()) add_map(field);
  }
  add_comparison();
  add_exponents();
  add_table(/*in_brief=*/true);
  add_table(/*in_brief=*/false);
}

void SweepPage::fill_ranked() { fill_ranked(fields.empty() ? nullptr : fields.data()); }

void SweepPage::fill_ranked(const Field* field) {
  const Json means = over_seeds();
  if (means.size() == points_.size()) return fill(lowest(field));
  Names varied;
  for (const SweptKey& key : keys) {
    if (key.is_seed() && key.values.size() > 1) varied.push_back(key.name);
  }
  const std::string seeds =
      fmt::format("{} values of {}", points_.size() / means.size(), fmt::join(varied, " and "));
  if (means.size() == 1) {
    const bool known = field != nullptr && has_value(means[0], field->name);
    return fill(known ? fmt::format("Over {}, the mean {} is {}.", seeds, noun_of(*field),
                                    shown(means[0], field->name))
                      : lowest(nullptr));
  }
  SweepPage mean(means, known_, fields, page_);
  mean.suffix = suffix;
  mean.subject = subject;
  mean.brief = brief;
  mean.compared = compared;
  mean.own_data = own_data || std::ranges::any_of(varied, [&](std::string_view seed) {
                    return seed != "estimate.seed" || support_of != nullptr;
                  });
  mean.caveat = caveat + " A figure that some seed lacks has no mean.";
  for (Field& each : mean.fields) each.sweep.spread.clear();
  mean.centre = "mean";
  mean.spread = "are 95% intervals of the mean over " + seeds;
  page_.finding = mean.lowest(field != nullptr && mean.has(field->name) ? field : nullptr) +
                  " Each point is a mean over " + seeds + ".";
  for (const Field& each : fields) {
    if (each.sweep.figure.empty()) continue;
    if (mean.has(each.name)) {
      mean.add_curves(each);
      if (mean.has_map()) mean.add_map(each);
    } else if (support_of != nullptr) {
      add_curves(each);  // rare seeds carry its mean, so each seed is shown
    }
  }
  mean.add_comparison();
  mean.add_exponents();
  mean.add_table(/*in_brief=*/true);
  add_table(/*in_brief=*/false);
}

std::size_t SweepPage::curves_over_seeds() const {
  const Json means = over_seeds();
  return means.size() == 1 ? 1 : SweepPage(means, known_, fields, page_).curves.size();
}

/// A point for each setting of the other keys. It has a value only where every seed has one.
Json SweepPage::over_seeds() const {
  std::map<std::vector<std::size_t>, std::vector<std::size_t>> groups;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    std::vector<std::size_t> others;
    for (const SweptKey& key : keys) others.push_back(key.is_seed() ? 0 : key.of[i]);
    groups[others].push_back(i);
  }
  if (std::ranges::none_of(
          keys, [](const SweptKey& key) { return key.is_seed() && key.values.size() > 1; }))
    return points_;
  std::map<std::string, Bounds> bounds_of;
  for (const Field& field : fields) {
    Bounds& bounds =
        bounds_of[field.name] = {field.sweep.may_be_negative ? -INFINITY : least, INFINITY};
    if (field.sweep.is_share) bounds = {0, 1};
    for (const Companion& other : field.sweep.companions) bounds_of[other.name] = {least, INFINITY};
  }
  Json means = Json::array();
  for (const auto& [others, members] : groups) {
    Json point = Json::object();
    for (const SweptKey& key : keys) {
      if (!key.is_seed()) point["settings"][key.name] = key.values[key.of[members[0]]];
    }
    for (const auto& [name, bounds] : bounds_of) {
      if (const auto mean = mean_over(members, name, bounds)) make_at(point, name) = to_json(*mean);
    }
    means.push_back(std::move(point));
  }
  return means;
}

/// Points that share one of two swept seeds are not independent. So each seed gives an interval
/// from its means over the other, and the two add as squares.
std::optional<Interval> SweepPage::mean_over(const std::vector<std::size_t>& members,
                                             const std::string& name, const Bounds& bounds) const {
  double centre = 0, below = 0, above = 0;
  for (const SweptKey& key : keys) {
    if (!key.is_seed() || key.values.size() == 1) continue;
    std::vector<RunningMean> by_seed(key.values.size());
    for (const std::size_t i : members)
      by_seed[key.of[i]].add(points_[i].contains("error") ? NAN : value(i, name));
    Repeats mean;
    for (const RunningMean& each : by_seed) mean.add(each.mean());
    if (!std::isfinite(mean.mean())) return std::nullopt;
    const Support usual{
        .range = bounds == Bounds{0, INFINITY} ? Support::Range::kPositive : Support::Range::kAny,
        .unbounded = false};
    const Interval own =
        mean.mean_interval(support_of != nullptr ? support_of(points_[members[0]], name) : usual);
    if (!own.high) return std::nullopt;  // rare draws carry it
    centre = own.value;
    below = std::hypot(below, centre - own.low.value_or(-INFINITY));
    above = std::hypot(above, *own.high - centre);
  }
  const auto end = [](double at) { return std::isfinite(at) ? std::optional(at) : std::nullopt; };
  return Interval{centre, end(std::max(centre - below, bounds.first)),
                  end(std::min(centre + above, bounds.second))};
}

bool SweepPage::has_map() const { return keys.size() > 1 && keys[1].values.size() > 2; }

const Json& SweepPage::part(std::size_t point, const std::string& name) const {
  return part_ != nullptr ? part_(points_[point], name) : points_[point];
}

bool SweepPage::has(const std::string& name) const {
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (has_value(part(i, name), name)) return true;
  }
  return false;
}

double SweepPage::value(std::size_t i, const std::string& name) const {
  Series one;
  add_point(one, 0, part(i, name), name);
  return one.y[0];
}

std::string SweepPage::settings(std::size_t i, std::size_t first, std::string SweptKey::*as,
                                std::size_t but) const {
  std::vector<std::string> words;
  for (std::size_t k = first; k < keys.size(); ++k) {
    if (k != but && (k == 0 || keys[k].values.size() > 1))
      words.push_back(keys[k].*as + " = " + keys[k].label(keys[k].of[i]));
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

std::string SweepPage::lowest(const Field* field) const {
  if (field == nullptr) return fmt::format("The sweep has {} points.", points_.size());
  std::size_t best = 0;
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (std::isnan(value(best, field->name)) || value(i, field->name) < value(best, field->name))
      best = i;
  }
  return fmt::format("Of {} points, the lowest {}{} is {}, at {}.", points_.size(),
                     centre.empty() ? "" : centre + " ", noun_of(*field),
                     centre == "median" ? Cell::number(value(best, field->name)).plain()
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

/// The first such key that varies, beside the one along the x axis. It is 0 if there is none.
std::size_t SweepPage::key_of_words() const {
  for (std::size_t k = 1; k < keys.size(); ++k) {
    if (!keys[k].numeric && keys[k].values.size() > 1) return k;
  }
  return 0;
}

/// The places in `curves`, in groups that differ in that key alone.
std::vector<std::vector<std::size_t>> SweepPage::curves_apart_from(std::size_t key) const {
  std::map<std::vector<std::size_t>, std::vector<std::size_t>> groups;
  for (std::size_t c = 0; c < curves.size(); ++c) {
    std::vector<std::size_t> others;
    for (std::size_t k = 1; k < keys.size(); ++k)
      others.push_back(k == key ? 0 : keys[k].of[curves[c][0]]);
    groups[others].push_back(c);
  }
  std::vector<std::vector<std::size_t>> found;
  found.reserve(groups.size());
  for (auto& group : groups) found.push_back(std::move(group.second));
  return found;
}

Series SweepPage::series_of(std::size_t curve, Series series, const std::string& name) const {
  for (const std::size_t i : curves[curve]) add_point(series, keys[0].x(i), part(i, name), name);
  return series;
}

bool SweepPage::share_a_curve(const std::vector<std::size_t>& shown,
                              const std::string& name) const {
  const std::vector<double> first = series_of(shown[0], {}, name).y;
  return std::ranges::all_of(shown, [&](std::size_t c) {
    return std::ranges::equal(series_of(c, {}, name).y, first, [](double a, double b) {
      return !(std::abs(a - b) > kSameBaseline * std::abs(b));
    });
  });
}

/// Too many curves for one figure go in several, if each can then have all the values of a key of
/// words.
void SweepPage::add_curves(const Field& field) {
  const std::size_t legend = key_of_words();
  const auto panels = curves_apart_from(legend);
  const bool apart = legend > 0 && panels.size() <= kMostCurves &&
                     panels[0].size() <= kMostCurves &&
                     (panels.size() == 1 || curves.size() > kMostCurves);
  for (std::size_t p = 0; apart && p < panels.size(); ++p) {
    const std::string fixed = settings(curves[panels[p][0]][0], 1, &SweptKey::words, legend);
    add_figure(field, panels[p], legend, p == 0 ? "" : fmt::format("-{}", p + 1),
               fixed.empty() ? "" : ", at " + fixed);
  }
  if (apart) return;
  const std::vector<std::size_t> chosen = few_of(curves.size());
  add_figure(field, chosen, 0, "",
             chosen.size() < curves.size()
                 ? fmt::format(", for {} of {} settings", chosen.size(), curves.size())
                 : "");
}

/// If `legend` is above 0, the curves differ in that key alone.
void SweepPage::add_figure(const Field& field, const std::vector<std::size_t>& shown,
                           std::size_t legend, const std::string& ending,
                           const std::string& where) {
  Plot plot{keys[0].axis(), {field.sweep.label}, {}, field.sweep.has_verdict};
  if (legend > 0) plot.x.label += where;
  const bool alone = shown.size() == 1;
  const auto add = [&](std::size_t c, const std::string& label, const std::string& path, Mark mark,
                       int colour) {
    plot.series.push_back(series_of(
        shown[c], {label, keys[0].numeric || mark == Mark::kDashed ? mark : Mark::kPoints, colour},
        path));
  };
  for (std::size_t c = 0; c < shown.size(); ++c) {
    const std::size_t first = curves[shown[c]][0];
    std::string label = alone ? "simulated" : settings(first, 1, &SweptKey::words);
    if (legend > 0 && keys[legend].name.find('.') == std::string::npos)
      label = keys[legend].label(keys[legend].of[first]);
    else if (legend > 0)
      label = keys[legend].words + " = " + keys[legend].label(keys[legend].of[first]);
    add(c, label, field.name, Mark::kMarkedLine, static_cast<int>(c));
    for (const Companion& other : field.sweep.companions) {
      const bool drawn_later =
          legend > 0 && c + 1 < shown.size() && share_a_curve(shown, other.name);
      if ((alone || other.with_every_curve) && !drawn_later)
        add(c, c + 1 == shown.size() ? other.label : "", other.name, other.mark, other.colour);
    }
  }
  const auto positive = [](const Series& series) {
    return std::ranges::none_of(series.y, [](double y) { return y <= 0; });
  };
  if (field.sweep.is_error && keys[0].counts_points() && std::ranges::all_of(plot.series, positive))
    plot.y.spacing = Spacing::kLog;
  const std::string& bands = field.sweep.spread.empty() ? spread : field.sweep.spread;
  page_.add(field.sweep.figure + suffix + ending,
            caption_of(field) + subject + where +
                (plot.has_bands() ? ". Bands and bars " + bands + "." : ".") + caveat,
            plot);
}

void SweepPage::add_map(const Field& field) {
  const SweptKey& x = keys[0];
  const SweptKey& y = keys[1];
  render::HeatMap map{.x_label = x.words,
                      .y_label = y.words,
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
    fixed = settings(i, 2, &SweptKey::words);
    const std::size_t place = y.of[i] * x.values.size() + x.of[i];
    map.values[place] = value(i, field.name);
    if (map.regions.empty()) continue;
    const Json& verdict = optional(part(i, "verdict"), "verdict");
    if (verdict == "convex") map.regions[place] = render::Region::kInside;
    if (verdict == "unresolved") map.regions[place] = render::Region::kUnsure;
  }
  if (!fixed.empty()) map.x_label += ", at " + fixed;
  page_.add(field.sweep.figure + suffix + "-map",
            caption_of(field) + subject + (fixed.empty() ? "" : ", at " + fixed) + ".", map);
}

}  // namespace warmstart::view
