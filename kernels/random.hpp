// The random streams of one seed, as the host draws them.
#pragma once

#include <cstdint>
#include <span>

namespace warmstart::kernels {

/// Separates the random streams of one seed. Saved runs depend on these values.
enum class Purpose : std::uint32_t {
  kSamples = 0,
  kDataBasis = 1,
  kDataMeans = 2,
  kModelBasis = 3,
  kModelMeans = 4,
  kFiniteData = 5,
  kTargetBasis = 6,
  kTargetMeans = 7,
  kTargetData = 8,
  kReverse = 9,
  kDirections = 10,
  kSourceTeacher = 11,
  kTargetTeacher = 12,
  kInputs = 13,
  kLabelNoise = 14,
  kPretraining = 15,
  kHeldOut = 16,
  kWeights = 17,
  kRowOrder = 18,
  kScramble = 19,
  kDataFactors = 20,
  kModelFactors = 21,
  kTargetFactors = 22,
  kProjection = 23,
  kEmbedding = 24,
  kProbe = 25,
};

/// The uniform numbers in (0, 1) that pick a sample's mode and time.
struct Choices {
  double mode;
  double time;
};

/// Item `index` of a stream, laid out as a sample is.
Choices draw_on_host(std::uint64_t seed, Purpose purpose, std::uint64_t index,
                     std::span<double> normals);

}  // namespace warmstart::kernels
