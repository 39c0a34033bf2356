// A paper's statements, each beside what this program computes.
#pragma once

#include <string>
#include <vector>

#include "warmstart/hessian.hpp"

namespace warmstart {

struct Figure {
  std::string label;
  std::string published;  // empty where the paper gives no number
  double value = 0;
  double error = 0;
};

struct Claim {
  std::string name;
  std::string statement;
  std::vector<Figure> figures = {};
  std::string verdict = {};  // follows from the figures; starts with "holds" or "fails"
};

/// Of Yang, Li, Jiang, Chen and Li's paper on few-shot diffusion. Runs on the CPU.
std::vector<Claim> diffusion_claims(const RunOptions& run);

/// Of Shachaf, Brutzkus and Globerson's paper on fine-tuning with linear teachers. Likewise.
std::vector<Claim> finetuning_claims(const RunOptions& run);

}  // namespace warmstart
