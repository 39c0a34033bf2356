// [spectrum], which `hessian` and `train` share: its keys, its results and its figures.
#pragma once

#include "host/view/view.hpp"

namespace warmstart {

Key spectrum_table();

/// The defaults, which list no ends, if there is no such table.
SpectrumOptions read_spectrum(Section& root, const SpectrumOptions& usual = {});

/// Adds `lowest` and `highest`, unless they are empty.
void add_ends(Json& json, const SpectrumEnd& lowest, const SpectrumEnd& highest);

namespace view {

/// The terminal's rows for the two lists.
Fields end_fields();

/// A figure for each list.
void add_end_figures(const Json& holder, Page& page);

/// A table of both. Its name starts with `prefix`, and its caption says `where` they were measured.
void add_end_table(const Json& holder, const std::string& prefix, const std::string& where,
                   Page& page);

}  // namespace view
}  // namespace warmstart
