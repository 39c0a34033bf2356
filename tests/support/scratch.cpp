#include "tests/support/scratch.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "host/io/array.hpp"

namespace warmstart::test {

void Scratch::SetUp() {
  std::string pattern = std::filesystem::temp_directory_path() / "warmstart-test-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
}

void Scratch::TearDown() { std::filesystem::remove_all(folder_); }

std::filesystem::path Scratch::write(const std::string& name, const std::string& bytes) {
  std::filesystem::create_directories(path(name).parent_path());
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

std::string contents(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

Matrix read_saved(const std::filesystem::path& file, const io::TextLayout& layout) {
  const io::Array array = io::read_array(file, layout, 1e6);
  return Matrix::NullaryExpr(array.rows(), array.columns(),
                             [&](Eigen::Index i, Eigen::Index j) { return array.at(i, j); });
}

std::filesystem::path built_file(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

std::filesystem::path data_file(const std::string& name) { return built_file("test-data") / name; }

}  // namespace warmstart::test
