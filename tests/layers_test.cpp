// Includes point down the layers that docs/architecture.md draws.
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <regex>
#include <sstream>

#include "tests/support/scratch.hpp"

namespace warmstart::test {
namespace {

namespace fs = std::filesystem;

/// From the bottom. A layer may include itself, and any before it.
const std::vector<std::string> kLayers{
    "kernels/",     "host/bad_input.hpp", "host/warn.hpp",  "host/numerics/", "host/runtime/",
    "host/io/",     "host/render/",       "host/estimate/", "host/training/", "host/finetune/",
    "host/config/", "host/models/score/", "host/models/",   "host/claims/",   "host/run/",
    "host/view/",   "host/commands/",     "host/cli/",      "host/python/"};

/// Below host/config/, these are out of reach too.
const std::regex kMixture(R"(kernels/mixture\.hpp|warmstart/(problem|hessian|train|sample)\.hpp)");

std::ptrdiff_t layer_of(const std::string& path) {
  return std::ranges::find_if(kLayers,
                              [&](const std::string& layer) { return path.starts_with(layer); }) -
         kLayers.begin();
}

/// The folder of host/models/ that a path is in, unless all families share it.
std::string family_at(const std::string& path) {
  static const std::regex folder("host/models/(?!score/|keys/)([a-z_]+)/.*");
  std::smatch found;
  return std::regex_match(path, found, folder) ? found[1].str() : "";
}

/// The C++ library is built without the folders that read files.
bool reads_files(const std::string& path) {
  return path.starts_with("host/config/") || path.find("/keys/") != std::string::npos;
}

/// Only the two lists of families, and the jobs that are about one family, may name it.
bool may_name_a_family(const std::string& file) {
  static const std::regex special(
      R"(host/(models/(keys/)?families\.cpp|claims/.*|commands/(landscape|doctor)/.*))");
  return std::regex_match(file, special);
}

bool may_include(const std::string& file, const std::string& header) {
  if (file.starts_with("host/include/")) return header.starts_with("warmstart/");
  if (file.starts_with("kernels/")) return header.starts_with("kernels/");
  if (layer_of(file) == std::ssize(kLayers)) return false;
  if (layer_of(file) < layer_of("host/config/") && std::regex_match(header, kMixture)) return false;
  if (const std::string family = family_at(header); !family.empty() && family != family_at(file)) {
    if (family == "network" ? file.starts_with("host/models/") : !may_name_a_family(file))
      return false;
  }
  if (file.starts_with("host/models/") && reads_files(header) && !reads_files(file)) return false;
  if (header.starts_with("kernels/")) return std::ranges::count(header, '/') == 1;
  return header.starts_with("warmstart/") || layer_of(header) <= layer_of(file);
}

TEST(Layers, TheRuleRefusesWhatItShould) {
  EXPECT_TRUE(may_include("host/training/a.cpp", "host/estimate/batches.hpp"));
  EXPECT_FALSE(may_include("host/estimate/a.cpp", "host/training/stepper.hpp"));
  EXPECT_FALSE(may_include("host/training/a.cpp", "warmstart/problem.hpp"));
  EXPECT_FALSE(may_include("host/run/a.cpp", "host/commands/table.hpp"));
  EXPECT_FALSE(may_include("host/models/a.cpp", "kernels/cpu/chunk.hpp"));
  EXPECT_TRUE(may_include("host/models/features/a.cpp", "host/models/score/times.hpp"));
  EXPECT_FALSE(may_include("host/models/features/a.cpp", "host/models/mixture/score.hpp"));
  EXPECT_FALSE(may_include("host/models/score/a.cpp", "host/models/families.hpp"));
  EXPECT_FALSE(may_include("host/commands/train/a.cpp", "host/models/features/train.hpp"));
  EXPECT_FALSE(may_include("host/models/features/a.cpp", "host/config/config.hpp"));
  EXPECT_FALSE(may_include("host/unlisted/a.cpp", "host/io/array.hpp"));
  EXPECT_FALSE(may_include("host/include/warmstart/a.hpp", "host/numerics/linalg.hpp"));
}

TEST(Layers, NoIncludePointsUp) {
  const fs::path root = fs::canonical(data_file("../.."));
  const std::regex include(R"re(#include "([^"]+)")re");
  int seen = 0;
  for (const char* folder : {"host", "kernels"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(root / folder)) {
      if (!std::regex_match(path.extension().string(), std::regex(R"(\.(cpp|hpp|cu|cuh))")))
        continue;
      const std::string file = path.lexically_relative(root);
      const std::string source = contents(path);
      for (std::sregex_iterator found(source.begin(), source.end(), include), end; found != end;
           ++found, ++seen)
        EXPECT_TRUE(may_include(file, (*found)[1])) << file << " includes " << (*found)[1];
    }
  }
  EXPECT_GT(seen, 300);
}

TEST(Layers, EveryPatternOfSlowTestsNamesATest) {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  std::vector<std::string> names;
  for (int s = 0; s < all.total_test_suite_count(); ++s) {
    const testing::TestSuite& suite = *all.GetTestSuite(s);
    for (int t = 0; t < suite.total_test_count(); ++t)
      names.push_back(std::string(suite.name()) + "." + suite.GetTestInfo(t)->name());
  }
  std::istringstream patterns(contents(data_file("../slow.txt")));
  for (std::string line; std::getline(patterns, line);) {
    const auto matches = [&](const std::string& name) {
      return fnmatch(line.c_str(), name.c_str(), 0) == 0;
    };
    EXPECT_TRUE(line.starts_with('#') || std::ranges::any_of(names, matches)) << line;
  }
}

}  // namespace
}  // namespace warmstart::test
