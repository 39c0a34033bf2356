#include "host/commands/train/model_files.hpp"

#include <fmt/format.h>

#include "host/io/array.hpp"
#include "host/models/mixture/size.hpp"

namespace warmstart {
namespace {

/// Each file's name is the prefix, its key and the suffix.
void add_piece(RunFolder& folder, const std::string& prefix, const std::string& suffix,
               const Piece& piece) {
  const auto name = [&](const char* key) { return prefix + key + suffix + ".npy"; };
  folder.add_matrix(name("basis"), piece.basis);
  folder.add_matrix(name("means"), piece.means);
  if (piece.weights.size() > 0) folder.add_vector(name("weights"), piece.weights);
  if (piece.factors.empty()) return;
  folder.add(name("factors"), [&](std::ostream& out) {
    io::write_npy(out, flatten(piece.factors),
                  {std::ssize(piece.factors), piece.factors[0].rows(), piece.factors[0].cols()});
  });
}

}  // namespace

std::vector<std::string> model_file_names(const std::string& prefix) {
  std::vector<std::string> names{prefix + "readout.npy", prefix + "noisy_data.npy"};
  if (prefix.empty()) names.insert(names.end(), {"projection.npy", "embedding.npy"});
  for (const char* key : {"basis", "means", "weights", "factors"}) {
    names.push_back(prefix + key + ".npy");
    for (Index j = 0; j < kMostLatent; ++j)
      names.push_back(fmt::format("{}{}_{}.npy", prefix, key, j));
  }
  return names;
}

void add_model_files(RunFolder& folder, const std::string& prefix, const Model& model) {
  if (const std::optional<Features>& features = model.features) {
    folder.add_matrix(prefix + "readout.npy", features->readout);
    if (features->noisy_data.size() > 0)
      folder.add_matrix(prefix + "noisy_data.npy", features->noisy_data);
    if (!prefix.empty()) return;
    folder.add_matrix("projection.npy", features->projection);
    if (features->embedding.size() > 0) folder.add_matrix("embedding.npy", features->embedding);
    return;
  }
  const std::vector<Part> parts = parts_of(model);
  if (parts.size() == 1)
    return add_piece(folder, prefix, "", {model.basis, model.means, model.weights, model.factors});
  folder.add_matrix(prefix + "basis.npy", model.basis);
  for (std::size_t j = 0; j < parts.size(); ++j)
    add_piece(folder, prefix, fmt::format("_{}", j), piece_of(model, parts[j]));
}

}  // namespace warmstart
