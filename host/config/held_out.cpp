#include "host/config/held_out.hpp"

#include "host/config/matrix_config.hpp"

namespace warmstart {

std::shared_ptr<const Matrix> read_held_out_like(Section& table, const char* training,
                                                 Config& config) {
  const bool own_divisor = table.has("held_out", "divide");
  const bool own_centre = table.has("held_out", "center");
  std::shared_ptr<const Matrix> rows = read_matrix(table, "held_out", config);
  if (!table.has(training, "file") || config.began_in_format_1) return rows;
  toml::table rule = *table.find(training)->as_table();
  const double divisor = own_divisor ? 1 : rule["divide"].value_or(1.0);
  const bool moved = !own_centre && rule["center"].value_or(false);
  if (divisor == 1 && !moved) return rows;
  Matrix treated = *rows / divisor;
  if (moved) {
    rule.insert_or_assign("center", false);
    Config plain{
        .root = toml::table{{training, rule}}, .folder = config.folder, .arrays = config.arrays};
    Section alone(plain.root, table.name(), {table.declared(training)});
    const Eigen::RowVectorXd centre = read_matrix(alone, training, plain)->colwise().mean();
    if (centre.size() == treated.cols()) treated.rowwise() -= centre;  // else the caller refuses it
  }
  return config.inputs[table.path("held_out")] = std::make_shared<Matrix>(std::move(treated));
}

}  // namespace warmstart
