#include "host/commands/finetune/labels.hpp"

#include <numeric>
#include <set>

#include "host/bad_input.hpp"
#include "host/commands/finetune/task_config.hpp"
#include "host/config/matrix_config.hpp"
#include "host/numerics/statistics.hpp"

namespace warmstart {

Vector read_labels(Section& table, const char* key, const char* inputs, Index rows,
                   Config& config) {
  Vector labels = read_vector(table, key, config);
  check_magnitude(labels, table.path(key));
  if (labels.size() != rows) {
    throw bad_input("{} has {} entries; give one for each of the {} rows of {}{}", table.path(key),
                    labels.size(), rows, table.path(inputs),
                    labels.size() == rows + 1 && labels(0) == 0
                        ? ", or set header = true if the first 0 is the column's name"
                        : "");
  }
  if (!table.has("classes")) return labels;
  const std::vector<double> classes = table.numbers("classes");
  if (classes.size() != 2 || classes[0] == classes[1])
    throw table.wrong("classes", "two labels, of which the first becomes +1 and the second -1");
  for (double& label : labels) {
    if (std::ranges::count(classes, label) == 0) {
      throw bad_input("{} holds {}, which is not among {}; keep only the rows of those two classes",
                      table.path(key), label, table.path("classes"));
    }
    label = label == classes[0] ? 1 : -1;
  }
  return labels;
}

void default_to_file_labels(Section& table, const char* key, const char* inputs) {
  if (table.has(key) || !table.has(inputs, "labels") || !table.has(inputs, "classes")) return;
  const toml::table& rows = *table.find(inputs)->as_table();
  const toml::array* classes = rows["classes"].as_array();
  if (classes == nullptr || classes->size() != 2) return;
  toml::table labels;
  labels.insert("file", rows["labels"]);
  for (const char* name : {"labels", "classes", "skip", "rows"}) labels.insert(name, rows[name]);
  table.ensure("classes", *classes);
  table.ensure(key, std::move(labels));
}

Json mean_over_rows(const std::string& name, const Vector& values) {
  RunningMean mean;
  for (const double value : values) mean.add(value);
  return {{name, mean.count() > 0 ? Json(mean.mean()) : Json()},
          {name + "_stderr", finite_json(mean.standard_error())}};
}

HeldOutLabels::HeldOutLabels(Vector labels, const Vector& training) : values(std::move(labels)) {
  std::set<double> kinds(values.begin(), values.end());
  kinds.insert(training.begin(), training.end());
  if (kinds.size() == 2) threshold = std::midpoint(*kinds.begin(), *kinds.rbegin());
}

Json HeldOutLabels::scores(const Vector& outputs, const std::vector<Index>& rows) const {
  Json json = mean_over_rows("test_error", (outputs - values)(rows).cwiseAbs2());
  Vector right(threshold ? rows.size() : 0);
  for (Index i = 0; i < right.size(); ++i) {
    const double output = outputs(rows[i]);
    const bool agrees = (output > *threshold) == (values(rows[i]) > *threshold);
    right(i) = output == *threshold ? 0.5 : static_cast<double>(agrees);  // a tie is a guess
  }
  json.update(mean_over_rows("accuracy", right));
  return json;
}

}  // namespace warmstart
