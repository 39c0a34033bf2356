// The page of a sweep: curves against one key, and maps over two.
#pragma once

#include "host/view/parts.hpp"

namespace warmstart::view {

/// One swept key.
struct SweptKey {
  SweptKey(const Json& points, std::string key);

  [[nodiscard]] std::string label(std::size_t place) const;
  [[nodiscard]] std::vector<std::string> labels() const;
  [[nodiscard]] double x(std::size_t point) const;
  [[nodiscard]] render::Axis axis() const;

  std::string name;
  std::vector<Json> values;     // each once, and ascending if they are numbers
  std::vector<std::size_t> of;  // each point's place among them
  bool numeric = true;
};

/// A command may change the public members, and then calls fill().
class SweepPage {
 public:
  /// Which part of a point holds a dotted name.
  using Part = const Json& (*)(const Json& point, const std::string& name);

  /// Each point has its `settings`.
  SweepPage(const Json& points, const Fields& fields, Page& page, Part part = nullptr);

  /// Adds the finding, the fields' figures and the table.
  void fill(const std::string& finding);

  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] const Json& part(std::size_t point, const std::string& name) const;

  /// Point i's keys that vary, from number `first` on.
  [[nodiscard]] std::string settings(std::size_t i, std::size_t first) const;

  /// A sentence on the point at which a field is lowest; by default the first field.
  [[nodiscard]] std::string lowest() const;
  [[nodiscard]] std::string lowest(const Field* field) const;

  /// Evenly spread places among `count`, few enough to draw together.
  static std::vector<std::size_t> few_of(std::size_t count);

  Fields fields;                                 // those that some point has, in their order
  std::vector<SweptKey> keys;                    // the first runs along the x axis
  std::vector<std::vector<std::size_t>> curves;  // the points that differ in that key alone
  std::string suffix;                            // of the names of the figures and the table
  std::string table_caption = "Every point";
  bool medians = false;  // the values are medians over starts, between the lowest and the highest

 private:
  [[nodiscard]] double value(std::size_t i, const std::string& name) const;
  [[nodiscard]] std::string spread() const;
  void add_curves(const Field& field);
  void add_map(const Field& field);
  void add_table();

  const Json& points_;
  Page& page_;
  Part part_;
};

}  // namespace warmstart::view
