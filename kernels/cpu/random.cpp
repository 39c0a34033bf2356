// The random stream one item at a time, for the values that define a problem.
#include <cmath>
#include <numbers>

#include "kernels/random.hpp"

namespace warmstart::kernels {
namespace {

void multiply_wide(std::uint32_t a, std::uint32_t b, std::uint32_t& high, std::uint32_t& low) {
  const std::uint64_t product = std::uint64_t{a} * b;
  high = static_cast<std::uint32_t>(product >> 32);
  low = static_cast<std::uint32_t>(product);
}

#define WS_INLINE inline
#include "kernels/cpu/philox-inl.hpp"
#undef WS_INLINE

double uniform(std::uint32_t word) { return (word + 0.5) * 0x1p-32; }

}  // namespace

Choices draw_on_host(std::uint64_t seed, Purpose purpose, std::uint64_t index,
                     std::span<double> normals) {
  std::uint32_t words[4];
  const auto load = [&](std::size_t block) {
    words[0] = static_cast<std::uint32_t>(block);
    words[1] = static_cast<std::uint32_t>(purpose);
    words[2] = static_cast<std::uint32_t>(index);
    words[3] = static_cast<std::uint32_t>(index >> 32);
    philox(seed, words);
  };
  load(0);
  const Choices choices{uniform(words[0]), uniform(words[1])};
  for (std::size_t i = 0; i < normals.size(); i += 2) {
    const std::size_t word = (i + 2) % 4;
    if (word == 0) load((i + 2) / 4);
    const double radius = std::sqrt(-2 * std::log(uniform(words[word])));
    const double angle = 2 * std::numbers::pi * uniform(words[word + 1]);
    normals[i] = radius * std::sin(angle);
    if (i + 1 < normals.size()) normals[i + 1] = radius * std::cos(angle);
  }
  return choices;
}

}  // namespace warmstart::kernels
