// `landscape`: the convex radius, and scans around a point.
#pragma once

#include "host/view/view.hpp"

namespace warmstart {

Command landscape_command();

namespace view {

const View& landscape_view();

}  // namespace view
}  // namespace warmstart
