#include "host/experiment/matrix_config.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "host/bad_input.hpp"
#include "host/estimate/machine.hpp"
#include "host/io/array.hpp"

namespace warmstart {
namespace {

namespace fs = std::filesystem;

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

io::Array load(const fs::path& file, const std::string& key, std::optional<bool> header = {}) {
  try {
    // Text can take five times its size while it is parsed.
    return io::read_array(file, header, available_memory() / 5);
  } catch (const std::invalid_argument& error) {
    throw bad_input("{}: {}", key, error.what());
  }
}

std::vector<Index> all_rows(const io::Array& array) {
  std::vector<Index> rows(array.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Matrix convert(const io::Array& array, const std::vector<Index>& rows, const fs::path& file,
               const std::string& key) {
  const Index columns = array.columns();
  const double bytes = 8.0 * static_cast<double>(rows.size() * columns);
  if (bytes > available_memory()) {
    throw bad_input("{}: {} needs {:.3g} GB of memory as float64; take fewer of its rows", key,
                    file.string(), bytes / 1e9);
  }
  Matrix m(rows.size(), columns);
  for (Index i = 0; i < m.rows(); ++i) {
    for (Index j = 0; j < columns; ++j) {
      m(i, j) = array.at(rows[i], j);
      if (std::isfinite(m(i, j))) continue;
      throw bad_input("{}: {} holds {} in row {}, column {}; every entry must be a finite number",
                      key, file.string(), m(i, j), rows[i] + 1, j + 1);
    }
  }
  return m;
}

void keep_classes(Section& choice, const fs::path& folder, std::vector<Index>& rows) {
  const io::Array labels = load(folder / choice.text("labels"), choice.path("labels"));
  if (labels.rows() != std::ssize(rows) || labels.columns() != 1) {
    throw bad_input("{} is {} x {}; give one label for each of the file's {} rows",
                    choice.path("labels"), labels.rows(), labels.columns(), rows.size());
  }
  if (!choice.has("classes") || !choice.find("classes")->is_array()) {
    throw choice.wrong("classes", "a list of the labels to keep, such as [0, 9]");
  }
  const Matrix classes = inline_matrix(*choice.find("classes")->as_array(), choice.path("classes"));
  std::erase_if(rows, [&](Index row) { return !(classes.array() == labels.at(row, 0)).any(); });
}

Matrix chosen_rows(Section choice, const fs::path& folder, const std::string& key) {
  const fs::path file = folder / choice.text("file");
  const double divisor = choice.number("divide", 1);
  if (divisor == 0) throw choice.wrong("divide", "a number other than 0");
  const bool center = choice.flag("center", false);
  const std::uint64_t skip = choice.whole("skip", 0);
  const std::optional<Index> count = choice.size("rows");
  std::optional<bool> header;
  if (choice.has("header")) header = choice.flag("header", false);

  const io::Array array = load(file, key, header);
  std::vector<Index> rows = all_rows(array);
  if (choice.has("labels") || choice.has("classes")) keep_classes(choice, folder, rows);
  if (skip >= rows.size() || rows.size() - skip < static_cast<std::size_t>(count.value_or(1))) {
    throw bad_input("{}: {} has only {} matching rows; lower rows or skip, or check the classes",
                    key, file.string(), rows.size());
  }
  rows.erase(rows.begin(), rows.begin() + static_cast<Index>(skip));
  if (count) rows.resize(*count);

  Matrix m = convert(array, rows, file, key);
  m /= divisor;
  if (center) m.rowwise() -= m.colwise().mean().eval();
  return m;
}

}  // namespace

bool holds_matrix(const Section& section, std::string_view key, const Names& words) {
  const toml::node* node = section.find(key);
  if (node == nullptr) return false;
  if (node->is_string()) return std::ranges::count(words, section.text(key)) == 0;
  return node->is_array() || (node->is_table() && node->as_table()->contains("file"));
}

std::shared_ptr<const Matrix> read_matrix(Section& section, std::string_view key, Config& config) {
  const std::string name = section.path(key);
  const toml::node* node = section.find(key);
  if (node != nullptr && node->is_array())
    return std::make_shared<Matrix>(inline_matrix(*node->as_array(), name));
  if (node != nullptr && node->is_string()) {
    const fs::path file = config.folder / section.text(key);
    const io::Array array = load(file, name);
    return config.inputs[name] =
               std::make_shared<Matrix>(convert(array, all_rows(array), file, name));
  }
  if (node == nullptr || !node->is_table()) throw section.wrong(key, "a list or a file's path");
  const Section choice = section.child(
      key, {"file", "header", "labels", "classes", "skip", "rows", "divide", "center"});
  return config.inputs[name] = std::make_shared<Matrix>(chosen_rows(choice, config.folder, name));
}

}  // namespace warmstart
