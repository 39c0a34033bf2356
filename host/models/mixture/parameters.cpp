#include "host/models/mixture/parameters.hpp"

namespace warmstart {
namespace {

/// Calls visit(name, matrix) for each free matrix or part of one, in order. Factors must be written
/// out, and the weights replaced by their logarithms.
template <class Visit>
void for_each_free(Model& model, const Visit& visit) {
  const FreeBlocks free = model.free;
  if (free.basis) visit("basis", model.basis);
  for (const Part& part : free.means ? parts_of(model) : std::vector<Part>())
    visit("means", model.means.block(part.row, part.column, part.modes, part.width));
  for (std::size_t k = 0; free.factors && k < model.factors.size(); ++k)
    visit("factors", model.factors[k]);
  if (free.weights) visit("weights", model.weights);
}

Model written_out(Model model) {
  if (model.free.factors && model.factors.empty()) {
    for_each_mode(parts_of(model), [&](Index /*k*/, const Part& part) {
      model.factors.emplace_back(Matrix::Identity(part.width, part.width));
    });
  }
  if (model.free.weights && model.weights.size() == 0) model.weights.setOnes(model.means.rows());
  if (model.free.weights) model.weights = model.weights.array().log();
  return model;
}

using MatrixPart = Eigen::Ref<Matrix>;

}  // namespace

std::vector<Block> blocks_of(const Model& model) {
  std::vector<Block> blocks;
  Model whole = written_out(model);
  for_each_free(whole, [&](const char* name, const MatrixPart& values) {
    if (blocks.empty() || blocks.back().name != name) blocks.push_back({name, 0});
    blocks.back().size += values.size();
  });
  return blocks;
}

Index parameter_count(const Model& model) {
  Index count = 0;
  for (const Block& block : blocks_of(model)) count += block.size;
  return count;
}

Vector parameters_of(const Model& model) {
  Vector parameters(parameter_count(model));
  Model whole = written_out(model);
  double* next = parameters.data();
  for_each_free(whole, [&](const char* /*name*/, const MatrixPart& values) {
    RowMatrix::Map(next, values.rows(), values.cols()) = values;
    next += values.size();
  });
  return parameters;
}

Model with_parameters(Model model, const Vector& parameters) {
  model = written_out(std::move(model));
  const double* next = parameters.data();
  for_each_free(model, [&](const char* /*name*/, MatrixPart values) {
    values = RowMatrix::Map(next, values.rows(), values.cols());
    next += values.size();
  });
  if (model.free.weights) model.weights = model.weights.array().exp();
  return model;
}

}  // namespace warmstart
