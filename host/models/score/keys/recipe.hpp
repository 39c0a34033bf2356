// One subspace's matrices, as a file asks for them. Their sizes are known before they are made, so
// that a bad file fails before any large matrix exists.
#pragma once

#include "host/config/config.hpp"
#include "host/models/score/subspaces.hpp"
#include "kernels/random.hpp"

namespace warmstart {

/// A size that several keys may state, and on which they must agree.
class SharedSize {
 public:
  explicit SharedSize(const char* name) : name_(name) {}

  void state(std::optional<Index> value, const std::string& source);
  [[nodiscard]] Index known() const { return value_; }
  [[nodiscard]] Index required(const std::string& table) const;

 private:
  const char* name_;
  Index value_ = 0;
  std::string source_;
};

struct Dimensions {
  SharedSize dim{"dim"};
  SharedSize latent{"latent_dim"};  // of the tables that have nothing to do with `subspaces`
};

/// A matrix that the file gives outright, or how to make one once its size is known.
struct Recipe {
  enum Kind { kNone, kGiven, kFill, kRandom, kPca, kNearData } kind = kNone;
  std::shared_ptr<const Matrix> given = {};
  double scale = 1;  // the value that fills, the spread, or the multiple of the data's
  double noise = 0;
  Index rows = 0;  // of means; or the columns of a factor, if it is not square
  kernels::Purpose purpose = kernels::Purpose::kSamples;
  std::uint64_t seed = 0;
  double angle = 0;  // by which a basis is turned from the known one, in degrees
};

/// `basis`, `means`, `factors`, `weights`, `dim` and `latent_dim`.
Keys subspace_keys();

/// `near` allows the forms that are made from a known mixture's, and `pca` a basis from the points.
Recipe read_basis(Section& table, Config& config, bool pca, bool near);
Recipe read_means(Section& table, Config& config, SharedSize& latent, bool near);
Recipe read_factors(Section& table, Config& config, SharedSize& latent, Index modes, bool near);

/// `near` is what a recipe of that kind starts from. `start` gives each start its own random
/// values.
Matrix make_basis(const Recipe& recipe, Index dim, Index latent, const Matrix& near,
                  std::uint64_t start);
Matrix make_means(const Recipe& recipe, Index latent, const Matrix& near, std::uint64_t start);

/// Empty stands for the identity, as it does in `near`.
std::vector<Matrix> make_factors(const Recipe& recipe, Index modes, Index latent,
                                 const std::vector<Matrix>& near, std::uint64_t start);

/// A hash, so that the starts of two seeds have nothing in common. Start 0 has the seed itself.
std::uint64_t seed_of_start(std::uint64_t seed, std::uint64_t start);
std::uint64_t seed_of_subspace(std::uint64_t seed, std::uint64_t number);

/// A time, or a range as its two ends.
std::pair<double, double> read_times(const Section& table);

}  // namespace warmstart
