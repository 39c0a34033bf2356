// The page of a sweep: curves against one key, and maps over two.
#pragma once

#include "host/estimate/repeats.hpp"
#include "host/view/parts.hpp"

namespace warmstart::view {

inline std::string noun_of(const Field& field) {
  return field.sweep.noun.empty() ? field.sweep.label : field.sweep.noun;
}

inline std::string caption_of(const Field& field) {
  return field.sweep.caption.empty() ? "The " + noun_of(field) : field.sweep.caption;
}

/// One swept key.
struct SweptKey {
  SweptKey(const Json& points, std::string key, const Keys& known);

  [[nodiscard]] std::string label(std::size_t place) const;
  [[nodiscard]] std::vector<std::string> labels() const;
  [[nodiscard]] double x(std::size_t point) const;
  [[nodiscard]] render::Axis axis() const;
  [[nodiscard]] bool is_seed() const { return name.ends_with(".seed"); }
  [[nodiscard]] bool counts_points() const {
    return numeric && (name == "target.count" || name == "source.count" || name == "task.count" ||
                       name.ends_with(".points.rows"));
  }

  std::string name;
  std::string words;            // for figures
  std::vector<Json> values;     // each once, and ascending if they are numbers
  std::vector<std::size_t> of;  // each point's place among them
  bool numeric = true;
};

/// A command may change the public members, and then calls fill() or fill_ranked().
class SweepPage {
 public:
  /// Which part of a point holds a dotted name.
  using Part = const Json& (*)(const Json& point, const std::string& name);

  /// Each point has its `settings`.
  SweepPage(const Json& points, const Keys& known, const Fields& fields, Page& page,
            Part part = nullptr);

  /// Adds the finding, the fields' figures and the table.
  void fill(const std::string& finding);

  /// The same, with a finding on the point at which a field is lowest; by default the first field.
  /// That finding and the figures are of the means over any swept seeds.
  void fill_ranked();
  void fill_ranked(const Field* field);

  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] const Json& part(std::size_t point, const std::string& name) const;

  /// Point i's keys that vary, from number `first` on and without number `but`.
  [[nodiscard]] std::string settings(std::size_t i, std::size_t first,
                                     std::string SweptKey::*as = &SweptKey::name,
                                     std::size_t but = -1) const;

  /// How many curves fill_ranked() has to draw for a field.
  [[nodiscard]] std::size_t curves_over_seeds() const;

  /// Evenly spread places among `count`, few enough to draw together.
  static std::vector<std::size_t> few_of(std::size_t count);

  Fields fields;                                 // those that some point has, in their order
  std::vector<SweptKey> keys;                    // the first runs along the x axis
  std::vector<std::vector<std::size_t>> curves;  // the points that differ in that key alone
  std::string suffix;                            // of the names of the figures and the table
  std::string subject;                           // ends the first sentence of each caption
  std::string table_caption = "Every point";
  std::string caveat;                        // ends the captions
  std::string table_note;                    // follows what a table's brackets are
  std::string centre;                        // "mean" or "median", if the values are that
  std::string spread = "are 95% intervals";  // what bands and brackets do
  double least = -INFINITY;                  // that any field can be; no band goes lower
  std::vector<std::string> brief;  // the fields of the short table in words; empty for all

  bool own_data = false;  // the bands are over draws of the data
  std::string compared;   // the field that is tabulated across the values of a key of words

  /// What is known of a figure, beyond its field's bounds. `point` is the first seed's.
  Support (*support_of)(const Json& point, const std::string& name) = nullptr;

 private:
  using Bounds = std::pair<double, double>;  // of what a field can be

  [[nodiscard]] double value(std::size_t i, const std::string& name) const;
  [[nodiscard]] std::string lowest(const Field* field) const;
  [[nodiscard]] Json over_seeds() const;
  [[nodiscard]] std::optional<Interval> mean_over(const std::vector<std::size_t>& members,
                                                  const std::string& name,
                                                  const Bounds& bounds) const;
  [[nodiscard]] bool has_map() const;
  [[nodiscard]] std::size_t key_of_words() const;
  [[nodiscard]] std::vector<std::vector<std::size_t>> curves_apart_from(std::size_t key) const;
  [[nodiscard]] Series series_of(std::size_t curve, Series series, const std::string& name) const;
  [[nodiscard]] bool share_a_curve(const std::vector<std::size_t>& shown,
                                   const std::string& name) const;
  void add_curves(const Field& field);
  void add_figure(const Field& field, const std::vector<std::size_t>& shown, std::size_t legend,
                  const std::string& ending, const std::string& where);
  void add_exponents();
  void add_comparison();
  void add_map(const Field& field);
  void add_table(bool in_brief);

  const Json& points_;
  const Keys& known_;
  Page& page_;
  Part part_;
};

}  // namespace warmstart::view
