// A fixture with a folder of its own.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>

#include "host/io/array.hpp"
#include "warmstart/problem.hpp"

namespace warmstart::test {

class Scratch : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] std::filesystem::path path(const std::string& name) const { return folder_ / name; }
  std::filesystem::path write(const std::string& name, const std::string& bytes);

 private:
  std::filesystem::path folder_;
};

std::string contents(const std::filesystem::path& file);

/// Through the product's readers, for a file of up to 1 MB.
Matrix read_saved(const std::filesystem::path& file, const io::TextLayout& layout = {});

/// A file beside this program, so that the tests also run from the device check's bundle.
std::filesystem::path built_file(const std::string& name);

/// A file of tests/data.
std::filesystem::path data_file(const std::string& name);

}  // namespace warmstart::test
