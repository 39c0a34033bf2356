// A back end that deals its ranges out to the ranks. A range's sums do not depend on who adds them.
#pragma once

#include "host/runtime/team.hpp"

namespace warmstart {

std::shared_ptr<kernels::Backend> share_backend(std::shared_ptr<kernels::Backend> own, Team& team);

/// Another rank's side. It keeps the centres, which are sent only when they change.
class SumsServer {
 public:
  Entries answer(kernels::Backend& backend, const Entries& request);

 private:
  kernels::Job job_;
};

}  // namespace warmstart
