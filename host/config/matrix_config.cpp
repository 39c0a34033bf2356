#include "host/config/matrix_config.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "host/bad_input.hpp"
#include "host/runtime/machine.hpp"
#include "host/warn.hpp"

namespace warmstart {
namespace {

Matrix inline_matrix(const toml::array& rows, const std::string& key) {
  const auto width_of = [](const toml::node& row) {
    return row.is_array() ? std::ssize(*row.as_array()) : 1;
  };
  if (rows.empty() || width_of(rows[0]) == 0) throw bad_input("{} is empty; give numbers", key);
  Matrix m(rows.size(), width_of(rows[0]));
  for (Index i = 0; i < m.rows(); ++i) {
    const toml::node& row = rows[i];
    if (width_of(row) != m.cols()) {
      throw bad_input("{} has {} entries in row {} but {} in row 1; make the rows equally long",
                      key, width_of(row), i + 1, m.cols());
    }
    for (Index j = 0; j < m.cols(); ++j) {
      const std::optional<double> value = as_number(row.is_array() ? (*row.as_array())[j] : row);
      if (!value || !std::isfinite(*value)) {
        throw bad_input("{} holds {} in row {}, column {}; every entry must be a finite number",
                        key, value ? fmt::format("{}", *value) : "something else", i + 1, j + 1);
      }
      m(i, j) = *value;
    }
  }
  return m;
}

io::Array load(Config& config, const std::string& path, const std::string& key,
               io::TextLayout layout) try {
  layout.settled = config.began_in_format_1;
  if (const auto found = config.arrays.find(path); found != config.arrays.end()) {
    const Matrix& m = *found->second;
    return io::pick_columns(
        {.bytes = {reinterpret_cast<const char*>(m.data()), m.size() * sizeof(double)},
         .column_major = true,
         .shape = {m.rows(), m.cols()}},
        "the array", layout);
  }
  // Text can take five times its size while it is parsed.
  io::Array array = io::read_array(config.folder / path, layout, available_memory() / 5);
  for (const std::string& warning : array.warnings) warn(config.warnings, "{}: {}", key, warning);
  return array;
} catch (const std::invalid_argument& error) {
  throw bad_input("{}: {}", key, error.what());
}

void read_columns(const Section& table, io::TextLayout& layout) {
  constexpr const char* kWanted =
      R"(a list of positions from 0 or of names, such as [0, 1] or ["a"])";
  const toml::array* list = table.find("columns")->as_array();
  if (list == nullptr || list->empty()) throw table.wrong("columns", kWanted);
  for (const toml::node& column : *list) {
    if (column.is_string()) {
      layout.columns.emplace_back(column.as_string()->get());
    } else if (column.is_integer() && column.as_integer()->get() >= 0) {
      layout.columns.emplace_back(static_cast<std::size_t>(column.as_integer()->get()));
    } else {
      throw table.wrong("columns", kWanted);
    }
  }
}

io::TextLayout read_layout(Section& table) {
  io::TextLayout layout;
  if (table.has("header")) layout.header = table.flag("header", false);
  if (table.has("index")) layout.index = table.flag("index", false);
  if (table.has("skip_lines")) layout.skip_lines = table.whole("skip_lines", 0);
  if (table.has("skip_footer")) layout.skip_footer = table.whole("skip_footer", 0);
  if (table.has("comments")) layout.comments = table.flag("comments", true);
  if (table.has("columns")) read_columns(table, layout);
  if (!table.has("decimal")) return layout;
  const std::string mark = table.text("decimal");
  if (mark != "." && mark != ",") throw table.wrong("decimal", R"("." or ",")");
  layout.decimal = mark[0];
  return layout;
}

std::vector<Index> all_rows(const io::Array& array) {
  std::vector<Index> rows(array.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Matrix convert(const io::Array& array, const std::vector<Index>& rows, const std::string& file,
               const std::string& key) {
  const Index columns = array.columns();
  const double bytes = 8.0 * static_cast<double>(rows.size() * columns);
  if (bytes > available_memory()) {
    throw bad_input("{}: {} needs {:.3g} GB of memory as float64; take fewer of its rows", key,
                    file, bytes / 1e9);
  }
  Matrix m(rows.size(), columns);
  for (Index i = 0; i < m.rows(); ++i) {
    for (Index j = 0; j < columns; ++j) {
      m(i, j) = array.at(rows[i], j);
      if (std::isfinite(m(i, j))) continue;
      throw bad_input("{}: {} holds {} in row {}, column {}; every entry must be a finite number",
                      key, file, m(i, j), rows[i] + 1, j + 1);
    }
  }
  return m;
}

Vector read_labels(const Section& table, Config& config, Index rows) {
  const std::string file = table.text("labels");
  io::Array labels;
  try {
    labels = load(config, file, table.path("labels"), {.labels = true});
  } catch (const std::invalid_argument& error) {
    throw bad_input("{} (this key takes only the path of a file with one number a row)",
                    error.what());
  }
  if (labels.rows() != rows || labels.columns() != 1) {
    const bool named = labels.rows() == rows + 1 && labels.at(0, 0) == 0;
    throw bad_input("{} is {} x {}; give one label for each of the file's {} rows{}",
                    table.path("labels"), labels.rows(), labels.columns(), rows,
                    named ? ", and remove the first line if that 0 is the column's name" : "");
  }
  return convert(labels, all_rows(labels), file, table.path("labels"));
}

std::vector<double> read_classes(const Section& table) {
  if (!table.has("classes") || !table.find("classes")->is_array()) {
    throw table.wrong("classes", "a list of the labels to keep, such as [0, 9]");
  }
  return table.numbers("classes");
}

double read_divisor(Section& table) {
  const double divisor = table.number("divide", 1);
  if (divisor == 0) throw table.wrong("divide", "a number other than 0");
  return divisor;
}

void keep_classes(const Section& choice, Config& config, std::vector<Index>& rows) {
  const Vector labels = read_labels(choice, config, std::ssize(rows));
  const std::vector<double> classes = read_classes(choice);
  std::erase_if(rows, [&](Index row) { return std::ranges::count(classes, labels(row)) == 0; });
}

Index middle_axis(const io::Array& array) { return array.shape.size() == 3 ? array.shape[1] : 0; }

/// Such a key has one for each row of another.
bool holds_labels(std::string_view key) { return key.ends_with("labels"); }

Matrix chosen_rows(Section choice, Config& config, const std::string& key, Index& middle) {
  const std::string file = choice.text("file");
  const double divisor = read_divisor(choice);
  const bool center = choice.flag("center", false);
  const std::uint64_t skip = choice.whole("skip", 0);
  const std::optional<Index> count = choice.size("rows");

  io::TextLayout layout = read_layout(choice);
  // Taking a number of rows would hide one too many, unless the file's labels were counted before.
  layout.labels = holds_labels(key) && (!count || choice.has("labels"));
  const io::Array array = load(config, file, key, layout);
  middle = middle_axis(array);
  std::vector<Index> rows = all_rows(array);
  if (choice.has("labels") || choice.has("classes")) keep_classes(choice, config, rows);
  if (skip >= rows.size() || rows.size() - skip < static_cast<std::size_t>(count.value_or(1))) {
    throw bad_input("{}: {} has only {} matching rows; lower rows or skip, or check the classes",
                    key, file, rows.size());
  }
  rows.erase(rows.begin(), rows.begin() + static_cast<Index>(skip));
  if (count) rows.resize(*count);

  Matrix m = convert(array, rows, file, key);
  m /= divisor;
  if (center) m.rowwise() -= m.colwise().mean().eval();
  return m;
}

Matrix from_file(Section& section, std::string_view key, Config& config, Index& middle) {
  const std::string name = section.path(key);
  if (section.find(key)->is_table())
    return chosen_rows(section.child(key, "file"), config, name, middle);
  const io::Array array = load(config, section.text(key), name, {.labels = holds_labels(name)});
  const std::string file = section.text(key);
  middle = middle_axis(array);
  return convert(array, all_rows(array), config.arrays.contains(file) ? "the array" : file, name);
}

Input read_input(Section& section, std::string_view key, Config& config) {
  section.declared(key, &Key::path);
  const std::string name = section.path(key);
  const toml::node* node = section.find(key);
  if (node != nullptr && node->is_array())
    return {.source = {},
            .matrix = std::make_shared<Matrix>(inline_matrix(*node->as_array(), name)),
            .warnings = {}};
  if (node == nullptr || !(node->is_string() || node->is_table()))
    throw section.wrong(key, "a list or a file's path");
  InputCache alone;
  Input& input = (config.cache ? *config.cache : alone)[name];
  if (std::string given = (std::ostringstream() << toml::node_view(node)).str();
      given != input.source) {
    const auto before = std::ssize(config.warnings);
    input.matrix = std::make_shared<Matrix>(from_file(section, key, config, input.middle));
    input.warnings.assign(config.warnings.begin() + before, config.warnings.end());
    input.source = std::move(given);
  } else {
    config.warnings.insert(config.warnings.end(), input.warnings.begin(), input.warnings.end());
  }
  config.inputs[name] = input.matrix;
  return input;
}

}  // namespace

bool holds_matrix(const Section& section, std::string_view key) {
  const toml::node* node = section.find(key);
  if (node == nullptr) return false;
  if (node->is_string())
    return std::ranges::count(section.declared(key).words, section.text(key)) == 0;
  return node->is_array() || section.has(key, "file");
}

std::shared_ptr<const Matrix> read_matrix(Section& section, std::string_view key, Config& config) {
  return read_input(section, key, config).matrix;
}

Stack read_stack(Section& section, std::string_view key, Config& config) {
  if (const toml::node_view list(section.find(key)); list[0][0].is_array()) {
    const std::size_t rows_each = list[0].as_array()->size();
    toml::array rows;
    for (const toml::node& matrix : *list.as_array()) {
      if (!matrix.is_array() || matrix.as_array()->size() != rows_each)
        throw section.wrong(key, "matrices that all have the same shape");
      rows.insert(rows.end(), matrix.as_array()->begin(), matrix.as_array()->end());
    }
    return {std::make_shared<Matrix>(inline_matrix(rows, section.path(key))),
            static_cast<Index>(rows_each)};
  }
  const Input input = read_input(section, key, config);
  const Matrix& flat = *input.matrix;
  if (input.middle == 0) return {input.matrix, 0};
  const auto rows = std::make_shared<Matrix>(
      unflatten(flatten(flat).data(), flat.rows() * input.middle, flat.cols() / input.middle));
  return {config.inputs[section.path(key)] = rows, input.middle};
}

Vector read_vector(Section& section, std::string_view key, Config& config) {
  const std::shared_ptr<const Matrix> given = read_matrix(section, key, config);
  if (given->rows() > 1 && given->cols() > 1) throw section.wrong(key, "one row or one column");
  return given->reshaped();
}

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

LabelledFile::LabelledFile(Section& table, std::string_view key, Config& config)
    : key_(table.path(key)),
      file_(table.text(key)),
      divisor_(read_divisor(table)),
      array_(load(config, file_, key_, read_layout(table))),
      labels_(read_labels(table, config, array_.rows())) {
  const std::set<double> present(labels_.begin(), labels_.end());
  classes_ =
      table.has("classes") ? read_classes(table) : std::vector(present.begin(), present.end());
  if (!table.has("classes")) return;
  for (const double label : classes_) {
    if (present.contains(label) && std::ranges::count(classes_, label) == 1) continue;
    throw table.wrong("classes",
                      fmt::format("labels that {} holds, each once", table.path("labels")));
  }
}

std::vector<Index> LabelledFile::places(std::vector<double> classes) const {
  std::ranges::sort(classes);
  std::vector<Index> rows = all_rows(array_);
  std::erase_if(rows,
                [&](Index row) { return !std::ranges::binary_search(classes, labels_(row)); });
  return rows;
}

Matrix LabelledFile::rows(const std::vector<double>& classes) const {
  Matrix m = convert(array_, places(classes), file_, key_);
  m /= divisor_;
  return m;
}

Vector LabelledFile::labels(const std::vector<double>& classes) const {
  return labels_(places(classes));
}

}  // namespace warmstart
