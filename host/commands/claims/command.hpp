// `claims`: the papers' statements, checked. In place of a file it takes `paper`, empty for both.
#pragma once

#include "host/view/view.hpp"

namespace warmstart {

Command claims_command();

namespace view {

const View& claims_view();

}  // namespace view
}  // namespace warmstart
