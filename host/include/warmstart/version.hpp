#pragma once

namespace warmstart {

/// The release, such as "0.1.0".
const char* version();

}  // namespace warmstart
