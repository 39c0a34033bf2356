// What the parts of warmstart._core share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "host/commands/saved_model.hpp"
#include "host/config/config.hpp"
#include "host/numerics/linalg.hpp"

namespace warmstart::python {

namespace nb = nanobind;
using namespace nb::literals;

using Array = nb::ndarray<const double, nb::ndim<2>, nb::f_contig, nb::device::cpu>;
using Table = nb::ndarray<nb::numpy, double, nb::ndim<2>>;

inline Matrix matrix_of(const Array& array) {
  return Matrix::Map(array.data(), static_cast<Index>(array.shape(0)),
                     static_cast<Index>(array.shape(1)));
}

/// These two give Python an array that it owns. Call them with the GIL.
template <class Value, class Storage>
nb::ndarray<nb::numpy, Value, nb::ndim<1>> hand_over(Storage values) {
  auto* kept = new Storage(std::move(values));
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Storage*>(held); });
  return {kept->data(), {static_cast<std::size_t>(kept->size())}, owner};
}

inline Table by_rows(const Matrix& m) {
  auto* kept = new RowMatrix(m);
  const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<RowMatrix*>(held); });
  return {kept->data(),
          {static_cast<std::size_t>(m.rows()), static_cast<std::size_t>(m.cols())},
          owner};
}

/// `settings` are table.key=VALUE, and `arrays` hold the matrices that they name.
inline void add_settings(Config& config, const std::vector<std::string>& settings,
                         const std::map<std::string, Array>& arrays) {
  for (const std::string& setting : settings) apply_setting(config, setting);
  for (const auto& entry : arrays)
    config.arrays[entry.first] = std::make_shared<Matrix>(matrix_of(entry.second));
}

/// The table that gives this model again. Call it with the GIL.
nb::dict model_dict(const WholeModel& whole);

/// Call it with the GIL. `batches` must outlive every use of the network.
std::shared_ptr<Network> network_of(nb::handle batches);

void bind_page(nb::module_& module);
void bind_models(nb::module_& module);
void bind_networks(nb::module_& module);

}  // namespace warmstart::python
