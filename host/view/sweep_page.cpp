// The page of a sweep: curves against one key, and maps over two.
#include <fmt/ranges.h>

#include <cmath>

#include "host/run/sweep_table.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {
namespace {

constexpr std::size_t kMostCurves = 6;

struct Key {
  std::string name;
  std::vector<Json> values;     // each once, and ascending if they are numbers
  std::vector<std::size_t> of;  // each point's place among them
  bool numeric = true;

  [[nodiscard]] std::string label(std::size_t place) const {
    return values[place].is_number() ? Cell::number(number(values[place]), 3).plain()
                                     : setting_label(values[place], place);
  }

  [[nodiscard]] double x(std::size_t point) const {
    return numeric ? number(values[of[point]]) : static_cast<double>(of[point]);
  }

  [[nodiscard]] std::vector<std::string> labels() const {
    std::vector<std::string> all;
    for (std::size_t place = 0; place < values.size(); ++place) all.push_back(label(place));
    return all;
  }

  /// Values that are spaced by factors get a log scale.
  [[nodiscard]] render::Axis axis() const {
    if (!numeric) return {name, Spacing::kLinear, labels()};
    const double first = number(values.front());
    const double last = number(values.back());
    const double middle =
        (number(values[(values.size() - 1) / 2]) + number(values[values.size() / 2])) / 2;
    return {name, first > 0 && last >= 8 * first && middle < 0.38 * (first + last)
                      ? Spacing::kLog
                      : Spacing::kLinear};
  }
};

Key read_key(const Json& points, const std::string& name) {
  Key key{name, {}, {}};
  std::map<std::string, std::size_t> places;
  for (const Json& point : points) {
    const Json& value = point.at("settings").at(name);
    if (places.emplace(json_text(value), 0).second) key.values.push_back(value);
    key.numeric = key.numeric && value.is_number();
  }
  if (key.numeric) std::sort(key.values.begin(), key.values.end());
  for (std::size_t place = 0; place < key.values.size(); ++place)
    places[json_text(key.values[place])] = place;
  for (const Json& point : points) key.of.push_back(places[json_text(point["settings"][name])]);
  return key;
}

struct Measure {
  const char* label;
  const char* name;
  const char* file;  // of its figures; null for one that only the table shows
};

/// A point's means over its draws, and its curvature without the symmetry directions.
const Json& part_with(const Json& point, const std::string& name) {
  if ((name == "smallest" || name == "verdict") && !at(point, "modulo_symmetry.smallest").is_null())
    return at(point, "modulo_symmetry");
  return at(point, "curve").empty() ? point : point.at("curve").back();
}

class SweepPage {
 public:
  SweepPage(const Points& points, Page& page) : given_(points), points_(points.all), page_(page) {
    for (const auto& setting : points_.at(0).at("settings").items())
      keys_.push_back(read_key(points_, setting.key()));
    if (keys_.empty()) keys_.push_back({"", {0}, std::vector<std::size_t>(points_.size())});
    // The first key runs along the x axis.
    std::ranges::stable_sort(keys_, [](const Key& a, const Key& b) {
      return std::tuple(a.values.size() > 1, a.numeric, a.values.size()) >
             std::tuple(b.values.size() > 1, b.numeric, b.values.size());
    });
    std::map<std::vector<std::size_t>, std::vector<std::size_t>> groups;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      std::vector<std::size_t> others;
      for (std::size_t k = 1; k < keys_.size(); ++k) others.push_back(keys_[k].of[i]);
      groups[others].push_back(i);
    }
    for (auto& group : groups) {
      std::ranges::stable_sort(group.second, {}, [&](std::size_t i) { return keys_[0].of[i]; });
      curves_.push_back(std::move(group.second));
    }
  }

  void fill() {
    std::vector<Measure> measures{
        {"smallest eigenvalue", "smallest", "smallest"},
        {"verdict", "verdict", nullptr},
        {"loss", "loss", "loss"},
        {"radius", "radius.low", "radius"},
        {"few-shot held-out loss", "fewshot.held_out", "fewshot-held-out"},
        {"few-shot loss", "fewshot.loss", "fewshot-loss"},
        {"few-shot steps", "fewshot.steps", "fewshot-steps"},
        {"subspace error", "fewshot.subspace_error", "subspace-error"},
        {"pretraining held-out loss", "pretrain.held_out", "pretrain-held-out"},
        {"pretraining loss", "pretrain.loss", "pretrain-loss"},
        {"risk", "simulated.risk", "risk"},
        {"risk at the limit", "theory.risk", has("simulated.risk") ? nullptr : "risk"},
        {"risk from scratch", "scratch.risk", nullptr},
        {"mean square length", "mean_square", "mean-square"}};
    std::erase_if(measures, [&](const Measure& measure) { return !has(measure.name); });
    page_.finding = has("verdict") ? verdict_counts() : ranking(measures);
    if (keys_[0].name == "estimate.samples" && has("smallest")) add_convergence();
    for (const Measure& measure : measures) {
      if (measure.file == nullptr) continue;
      if (keys_.size() > 1 && keys_[1].values.size() > 2) add_map(measure);
      add_curves(measure);
    }
    add_learning_curves();
    add_table(measures);
  }

 private:
  [[nodiscard]] bool has(const std::string& name) const {
    return std::any_of(points_.begin(), points_.end(), [&](const Json& point) {
      return !at(part_with(point, name), name).is_null();
    });
  }

  [[nodiscard]] double value(std::size_t i, const std::string& name) const {
    Series one;
    add_point(one, 0, part_with(points_[i], name), name);
    return one.y[0];
  }

  [[nodiscard]] std::string verdict(std::size_t i) const {
    return text(part_with(points_[i], "verdict"), "verdict");
  }

  /// The keys that vary, from number `first` on.
  [[nodiscard]] std::string settings(std::size_t i, std::size_t first) const {
    std::string words;
    for (std::size_t k = first; k < keys_.size(); ++k) {
      if (keys_[k].values.size() == 1 && k > 0) continue;
      words += fmt::format("{}{} = {}", words.empty() ? "" : ", ", keys_[k].name,
                           keys_[k].label(keys_[k].of[i]));
    }
    return words;
  }

  [[nodiscard]] std::string label(const Measure& measure) const {
    const bool risk = std::string_view(measure.name).ends_with(".risk");
    return measure.label + (risk ? given_.risk_note : "");
  }

  [[nodiscard]] std::string caption(const Measure& measure) const {
    const std::string name = measure.name;
    if (name == "loss") return "The value of " + given_.subject;
    if (name == "radius.low") {
      return "How far each point's own verdict, convex or not, held in the directions tried. This "
             "is an upper bound on the radius, or the reach where the verdict never changed";
    }
    if (name.ends_with(".steps") && has("starts"))
      return "The " + label(measure) + ", over the starts that converged";
    if (name != "smallest") return "The " + label(measure);
    return "The smallest eigenvalue of " + given_.subject +
           (has("modulo_symmetry.smallest") ? ", without the rotations that keep it" : "");
  }

  [[nodiscard]] std::string verdict_counts() const {
    std::map<std::string, int> counts;
    for (std::size_t i = 0; i < points_.size(); ++i) ++counts[verdict(i)];
    std::vector<std::string> parts;
    for (const auto& count : counts) {
      if (!count.first.empty()) parts.push_back(fmt::format("{} at {}", count.first, count.second));
    }
    std::string words = fmt::format(
        "Of {} points, {} is {}{}.", points_.size(), given_.subject, fmt::join(parts, ", "),
        has("modulo_symmetry.smallest") ? ", once rotations are left out" : "");
    if (curves_.size() > 1 || !keys_[0].numeric) return words;
    std::vector<std::size_t> resolved = curves_[0];
    std::erase_if(resolved, [&](std::size_t i) { return !verdict(i).ends_with("convex"); });
    const auto change = std::ranges::adjacent_find(
        resolved, [&](std::size_t a, std::size_t b) { return verdict(a) != verdict(b); });
    if (change == resolved.end()) return words;
    return words + fmt::format(" It first turns {} between {} and {}.", verdict(change[1]),
                               settings(change[0], 0), keys_[0].label(keys_[0].of[change[1]]));
  }

  /// Losses rank the points only if all of them are one loss of one distribution, on data that was
  /// not trained on or on the whole of it.
  [[nodiscard]] std::string ranking(const std::vector<Measure>& measures) const {
    const bool other_losses = std::ranges::any_of(keys_, [](const Key& key) {
      const std::string& name = key.name;
      const bool data = (name.starts_with("source.") || name.starts_with("target.")) &&
                        !name.ends_with(".count") && !name.ends_with(".held_out");
      return (data || name.starts_with("loss.")) && key.values.size() > 1;
    });
    for (const Measure& measure : measures) {
      const std::string name = measure.name;
      const bool loss = name.ends_with(".loss") || name.ends_with(".held_out");
      if (name.ends_with(".steps") || (loss && other_losses)) continue;
      const bool everywhere = std::all_of(points_.begin(), points_.end(), [&](const Json& point) {
        return !point.contains("format") || !at(part_with(point, name), name).is_null();
      });
      if (everywhere || !loss) return lowest(measure);
      if (name.ends_with(".held_out")) break;
    }
    return fmt::format("The sweep has {} points.", points_.size());
  }

  /// What the bands of a figure, or the brackets of the table, stand for.
  [[nodiscard]] std::string spread() const {
    return has("starts") ? "reach from the lowest start to the highest, around the median"
                         : "are 95% intervals";
  }

  [[nodiscard]] std::string lowest(const Measure& measure) const {
    std::size_t best = 0;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      if (std::isnan(value(best, measure.name)) ||
          value(i, measure.name) < value(best, measure.name))
        best = i;
    }
    return fmt::format("Of {} points, the lowest {}{} is {}, at {}.", points_.size(),
                       has("starts") ? "median " : "", label(measure),
                       has("starts") ? Cell::number(value(best, measure.name)).plain()
                                     : shown(part_with(points_[best], measure.name), measure.name),
                       settings(best, 0));
  }

  /// Evenly spread places among `count`.
  static std::vector<std::size_t> few_of(std::size_t count) {
    const std::size_t kept = count <= kMostCurves ? count : kMostCurves - 2;
    std::vector<std::size_t> places;
    for (std::size_t c = 0; c < kept; ++c)
      places.push_back(kept == 1 ? 0 : c * (count - 1) / (kept - 1));
    return places;
  }

  void add_curves(const Measure& measure) {
    const std::string name = measure.name;
    const Key& key = keys_[0];
    Plot plot{key.axis(), {measure.label}, {}, name == "smallest"};
    const std::vector<std::size_t> chosen = few_of(curves_.size());
    const bool alone = chosen.size() == 1;
    const auto add = [&](std::size_t c, const std::string& label, const std::string& path,
                         Mark mark, int colour) {
      Series& series = plot.series.emplace_back(
          Series{label, key.numeric || mark == Mark::kDashed ? mark : Mark::kPoints, colour});
      for (const std::size_t i : curves_[chosen[c]])
        add_point(series, key.x(i), part_with(points_[i], path), path);
    };
    const std::map<std::string, std::string> exact{
        {"smallest", has("modulo_symmetry.smallest") ? "" : "exact.smallest"},
        {"loss", "exact.loss"},
        {"simulated.risk", "theory.risk"}};
    for (std::size_t c = 0; c < chosen.size(); ++c) {
      const auto colour = static_cast<int>(c);
      add(c, alone ? "simulated" : settings(curves_[chosen[c]][0], 1), name, Mark::kMarkedLine,
          colour);
      if (alone && exact.contains(name) && !exact.at(name).empty())
        add(c, "closed form", exact.at(name), Mark::kDashed, 6);
      if (!name.ends_with(".risk")) continue;
      if (!alone && name == "simulated.risk")
        add(c, c + 1 == chosen.size() ? "closed form" : "", "theory.risk", Mark::kDashed, 6);
      if (alone) add(c, "from scratch", "scratch.risk", Mark::kMarkedLine, 1);
      if (alone) add(c, "Theorem 6.1", "theory.risk_bound", Mark::kDashed, 2);
    }
    page_.add(measure.file + given_.suffix,
              caption(measure) +
                  (chosen.size() < curves_.size()
                       ? fmt::format(", for {} of {} settings", chosen.size(), curves_.size())
                       : "") +
                  (plot.has_bands() ? ". Bands and bars " + spread() + "." : "."),
              plot);
  }

  void add_map(const Measure& measure) {
    const Key& x = keys_[0];
    const Key& y = keys_[1];
    render::HeatMap map{
        x.name,     y.name,     measure.label,
        x.labels(), y.labels(), std::vector(x.values.size() * y.values.size(), std::nan("")),
        {},         "convex",   "unresolved"};
    if (std::string_view(measure.name) == "smallest") map.regions.resize(map.values.size());
    std::string fixed;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      if (std::any_of(keys_.begin() + 2, keys_.end(),
                      [&](const Key& key) { return key.of[i] > 0; }))
        continue;
      fixed = settings(i, 2);
      const std::size_t place = y.of[i] * x.values.size() + x.of[i];
      map.values[place] = value(i, measure.name);
      if (map.regions.empty()) continue;
      if (verdict(i) == "convex") map.regions[place] = render::Region::kInside;
      if (verdict(i) == "unresolved") map.regions[place] = render::Region::kUnsure;
    }
    page_.figures.push_back({measure.file + given_.suffix + "-map",
                             caption(measure) + (fixed.empty() ? "" : ", at " + fixed) + ".",
                             map.svg()});
  }

  void add_convergence() {
    Series width{"half the 95% interval", Mark::kMarkedLine};
    Series miss{"distance from the closed form", Mark::kPoints, 1};
    Series guide{"slope −1/2", Mark::kDashed, Series::kGuide};
    for (const std::size_t i : curves_[0]) {
      const double n = keys_[0].x(i);
      width.add(n, (number(points_[i], "smallest.high") - number(points_[i], "smallest.low")) / 2);
      miss.add(
          n, std::abs(number(points_[i], "smallest.value") - number(points_[i], "exact.smallest")));
    }
    const double slope =
        std::log(width.y.back() / width.y.front()) / std::log(width.x.back() / width.x.front());
    if (std::isfinite(slope))
      page_.finding += fmt::format(" The interval's width goes as N to the power {}.",
                                   Cell::number(slope, 2).plain());
    const std::size_t middle = width.x.size() / 2;
    for (int k = 0; k <= 64; ++k) {
      const double n = width.x.front() * std::pow(width.x.back() / width.x.front(), k / 64.0);
      guide.add(n, width.y[middle] * std::sqrt(width.x[middle] / n));
    }
    page_.add("error",
              "The Monte Carlo error of the smallest eigenvalue. The interval stops shrinking at "
              "the rounding floor.",
              {{"samples N", Spacing::kLog},
               {"error of the smallest eigenvalue", Spacing::kLog},
               {width, miss, guide}});
  }

  void add_learning_curves() {
    Plot plot{{"training samples n"}, {"risk"}};
    const std::vector<std::size_t> chosen = few_of(points_.size());
    for (const std::size_t i : chosen) {
      if (at(points_[i], "curve").size() < 2) continue;
      Series simulated{settings(i, 0), Mark::kMarkedLine, static_cast<int>(plot.series.size() / 2)};
      Series theory{i == chosen.back() ? "closed form" : "", Mark::kDashed, 6};
      for (const Json& point : points_[i]["curve"]) {
        add_point(simulated, number(point, "count"), point, "simulated.risk");
        theory.add(number(point, "count"), number(point, "theory.risk.value"));
      }
      plot.series.insert(plot.series.end(), {simulated, theory});
    }
    page_.add("learning-curves" + given_.suffix,
              fmt::format("The risk{} against n{}. The other figures are at the largest n.",
                          given_.risk_note, plot.has_bands() ? ", with 95% intervals" : ""),
              plot);
  }

  void add_table(const std::vector<Measure>& measures) {
    Table table{"points" + given_.suffix,
                (given_.subject == Points{points_}.subject ? "Every point"
                                                           : "Every point of " + given_.subject) +
                    ". ± is one standard error, and brackets " + spread() + ".",
                {}};
    for (const Key& key : keys_) table.columns.push_back(key.name);
    for (const Measure& measure : measures) table.columns.emplace_back(measure.label);
    table.columns.emplace_back("error");
    for (const std::vector<std::size_t>& curve : curves_) {
      for (const std::size_t i : curve) {
        std::vector<Cell>& row = table.rows.emplace_back();
        for (const Key& key : keys_) {
          const Json& setting = key.values[key.of[i]];
          row.push_back(setting.is_number() ? Cell::number(number(setting), 6)
                                            : key.label(key.of[i]));
        }
        for (const Measure& measure : measures)
          row.push_back(cell(part_with(points_[i], measure.name), measure.name));
        row.emplace_back(text(points_[i], "error"));
      }
    }
    page_.add(std::move(table));
  }

  const Points& given_;
  const Json& points_;
  Page& page_;
  std::vector<Key> keys_;
  std::vector<std::vector<std::size_t>> curves_;  // the points that differ in the first key alone
};

}  // namespace

void fill_sweep(const Points& points, Page& page) {
  const auto any = [&](const auto& holds) {
    return std::any_of(points.all.begin(), points.all.end(), holds);
  };
  const auto relu = [](const Json& point) { return text(point, "network.kind") == "relu"; };
  const auto linear = [&](const Json& point) { return point.contains("network") && !relu(point); };
  if (any([](const Json& point) { return point.contains("starts"); })) {
    Json summed = points.all;
    for (Json& point : summed) point = over_starts(std::move(point));
    return SweepPage({summed}, page).fill();
  }
  if (!any(relu) || !any(linear)) return SweepPage(points, page).fill();

  // The two kinds measure their risks differently, so they share no ranking and no axis.
  std::array<Json, 2> kinds;
  for (const Json& point : points.all) kinds[relu(point) ? 1 : 0].push_back(point);
  SweepPage({kinds[0], "", "a linear network", " of a linear network (mean squared error)"}, page)
      .fill();
  const std::string first = page.finding;
  SweepPage(
      {kinds[1], "-relu", "a ReLU network", " of a ReLU network (absolute error, clipped at 1)"},
      page)
      .fill();
  page.finding = first + " " + page.finding + " The two risks do not compare.";
}

}  // namespace warmstart::view
