// Independent batches of samples, whose scatter gives every error bar.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "host/estimate/integrand.hpp"

namespace warmstart {

inline constexpr int kBatches = 16;

/// The 97.5% quantile of Student's t with kBatches - 1 degrees of freedom.
inline constexpr double kStudent = 2.131449545559323;

/// With fewer samples the batch means are too far from normal for any interval.
inline constexpr std::uint64_t kFewestSamples = 64;

/// One of `parts` consecutive ranges that cover `whole`, and whose lengths differ by at most one.
kernels::Range even_share(kernels::Range whole, std::uint64_t parts, std::uint64_t index);

struct Batches {
  std::array<std::uint64_t, kBatches> counts{};
  Matrix sums;         // one batch a column
  Vector pooled = {};  // Integrand::Cost::pooled, over all batches

  /// The mean over the samples of batches first, ..., last - 1.
  [[nodiscard]] Vector mean(int first, int last) const;
  [[nodiscard]] std::uint64_t count() const;

  /// The standard errors of the mean over all batches.
  [[nodiscard]] Vector errors() const;
};

/// Sums that can be left and taken up again. Every batch is cut into the same number of pieces,
/// which follows from the integrand's cost, the sample count and the kind of device alone. A piece
/// is summed from zero and then added to its batch, in order, so the bits are the same whoever sums
/// it and whenever.
class Summation {
 public:
  /// Goes on until all is done or `enough` says so, and ends with equally many pieces a batch.
  /// If `progress` throws, only the pieces in hand are lost.
  const Batches& run(Integrand& integrand, kernels::Range samples,
                     const kernels::Progress& progress, const std::function<bool()>& enough = {});

  Batches take() { return std::exchange(*this, {}).batches_; }
  void keep(Archive& archive);

 private:
  [[nodiscard]] std::int64_t all_pieces() const { return rounds_ * kBatches; }

  Batches batches_;
  std::int64_t rounds_ = 0;  // pieces a batch
  std::int64_t done_ = 0;    // pieces, by round and then by batch
};

/// Another rank's side of a Summation, once it has made the integrand from the same request.
Entries answer_sums(Integrand& integrand, const Entries& request);

/// For each row, the standard error of the mean of its columns.
Vector standard_errors(const Matrix& batch_means);

}  // namespace warmstart
