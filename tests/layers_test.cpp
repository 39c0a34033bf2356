// Includes point down the layers that docs/architecture.md draws.
#include <gtest/gtest.h>

#include <regex>

#include "tests/support/scratch.hpp"

namespace warmstart::test {
namespace {

namespace fs = std::filesystem;

/// From the bottom. A layer may include itself, and any before it.
const std::vector<std::string> kLayers{
    "kernels/",       "host/bad_input.hpp", "host/numerics/", "host/runtime/",
    "host/io/",       "host/render/",       "host/estimate/", "host/training/",
    "host/finetune/", "host/models/",       "host/claims/",   "host/run/",
    "host/view/",     "host/commands/",     "host/cli/",      "host/python/"};

/// Below host/models/, these are out of reach too.
const std::regex kMixture(R"(kernels/mixture\.hpp|warmstart/(problem|hessian|train|sample)\.hpp)");

std::ptrdiff_t layer_of(const std::string& path) {
  return std::ranges::find_if(kLayers,
                              [&](const std::string& layer) { return path.starts_with(layer); }) -
         kLayers.begin();
}

bool may_include(const std::string& file, const std::string& header) {
  if (file.starts_with("host/include/")) return header.starts_with("warmstart/");
  if (file.starts_with("kernels/")) return header.starts_with("kernels/");
  if (layer_of(file) == std::ssize(kLayers)) return false;
  if (layer_of(file) < layer_of("host/models/") && std::regex_match(header, kMixture)) return false;
  if (header.starts_with("kernels/")) return std::ranges::count(header, '/') == 1;
  return header.starts_with("warmstart/") || layer_of(header) <= layer_of(file);
}

TEST(Layers, TheRuleRefusesWhatItShould) {
  EXPECT_TRUE(may_include("host/training/a.cpp", "host/estimate/batches.hpp"));
  EXPECT_FALSE(may_include("host/estimate/a.cpp", "host/training/stepper.hpp"));
  EXPECT_FALSE(may_include("host/training/a.cpp", "warmstart/problem.hpp"));
  EXPECT_FALSE(may_include("host/run/a.cpp", "host/commands/table.hpp"));
  EXPECT_FALSE(may_include("host/models/a.cpp", "kernels/cpu/chunk.hpp"));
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

}  // namespace
}  // namespace warmstart::test
