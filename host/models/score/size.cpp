#include "host/models/score/size.hpp"

#include "host/bad_input.hpp"

namespace warmstart {

void check_limits(const ProblemSize& size) {
  const auto require = [](Index value, Index least, Index most, const char* name) {
    if (value >= least && value <= most) return;
    throw bad_input("{} is {}; keep it between {} and the limit of {}", name, value, least, most);
  };
  require(size.dim, 1, kMostDim, "dim (the rows of a basis)");
  require(size.latent, 1, kMostLatent,
          size.general ? "latent_dim, summed over model.subspaces,"
                       : "latent_dim (the columns of a basis)");
  require(size.data_latent(), 0, kMostLatent, "latent_dim, summed over data.subspaces,");
  require(size.data_modes, size.points > 0 ? 0 : 1, kMostModes, "the number of data.means");
  require(size.model_modes, 1, kMostModes, "the number of model.means");
  require(size.latents, 0, kMostPoints, "data.count");
  require(size.points, 0, kMostPoints, "the number of data.points");
  if (const Index widest = size.general ? size.general->widest : size.latent; widest > size.dim) {
    throw bad_input(
        "latent_dim = {} exceeds dim = {}; lower latent_dim so that the subspace fits (a basis has "
        "dim rows and latent_dim columns)",
        widest, size.dim);
  }
}

}  // namespace warmstart
