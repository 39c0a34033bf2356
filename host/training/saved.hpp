// What a checkpoint holds of training.
#pragma once

#include "host/runtime/archive.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

void keep_history(Archive& archive, std::vector<HistoryRow>& history);
void keep(Archive& archive, Model& model);
void keep(Archive& archive, TrainResult& result);

}  // namespace warmstart
