// The results of `finetune` as JSON and files, and as a checkpoint holds them.
#pragma once

#include "host/config/json.hpp"
#include "host/finetune/linear_run.hpp"
#include "host/finetune/relu_run.hpp"

namespace warmstart {

// NOLINTNEXTLINE(bugprone-exception-escape): the destructor of Json allocates
struct WrittenDraw {
  Json result;
  std::string history;
  std::map<std::string, Matrix> matrices = {};  // by file name
  std::map<std::string, Vector> vectors = {};

  void keep(Archive& archive) {
    archive("result", result);
    archive("history", history);
    archive.pairs("matrices", matrices);
    archive.pairs("vectors", vectors);
  }
};

/// A learning curve takes no lists, and a risk's mean over the labels' noise where that is known.
/// The result takes over the arrays of a ReLU draw.
WrittenDraw written(const finetune::Experiment& experiment, const finetune::LinearResult& draw,
                    bool for_curve);
WrittenDraw written(const finetune::Experiment& experiment, finetune::ReluResult& draw,
                    bool for_curve);

}  // namespace warmstart
