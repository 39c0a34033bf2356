// A network as the Objective of a matrix-free run. Its searches stay on the network's device.
#pragma once

#include "host/estimate/matrix_free.hpp"
#include "host/models/network/trial.hpp"
#include "host/runtime/session.hpp"

namespace warmstart {

/// Its point is always the user's weights.
class NetworkObjective : public Objective, public OwnVectors {
 public:
  NetworkObjective(std::shared_ptr<Network> network, Trial trial, HessianTerm term,
                   Checkpoints* checkpoints)
      : network_(std::move(network)),
        trial_(std::move(trial)),
        term_(term),
        checkpoints_(checkpoints) {}

  [[nodiscard]] std::vector<Block> blocks() const override { return network_->blocks; }
  [[nodiscard]] Precision precision() const override;
  FirstOrder evaluate(const Vector& point, const Draws& draws) override;
  Products products(const Vector& point, const Draws& draws) override;
  Rounding rounding(const Vector& point, const FirstOrder& at, double hessian_norm) override;
  ProbeResult probe(Journal& journal, Index index, Index steps) override;
  std::unique_ptr<VectorSpace> space(Journal& journal, const Matrix& excluded, Index count,
                                     Index start) override;

  /// These three are of the draws that were last evaluated. The product has no quotients.
  HessianProduct on_last_look(const Vector& v) { return product(v, look_, false); }
  [[nodiscard]] std::uint64_t batches() const { return batches_of(look_).count; }
  [[nodiscard]] bool exact() const { return trial_.exact; }

  void leave_run() {
    look_.progress = {};
    checkpoints_ = nullptr;
  }

 private:
  struct DeviceProduct {
    DeviceVector mean;
    Vector quotients;
  };

  [[nodiscard]] BatchRange batches_of(const Draws& draws) const;
  HessianProduct product(const Vector& v, const Draws& draws, bool quotients);
  DeviceProduct product(const DeviceVector& v, const Draws& draws, bool quotients);
  DeviceProduct product(Journal& journal, const DeviceVector& v, bool quotients);
  DeviceVector random_vector(Index index, bool normal);
  void check_losses(const BatchRange& batches, const Vector& losses);

  template <class Call>
  std::invoke_result_t<Call> guarded(const Call& call);

  std::shared_ptr<Network> network_;
  Trial trial_;
  HessianTerm term_;
  Checkpoints* checkpoints_;
  bool tried_whole_ = false;
  Draws look_;
  std::vector<double> losses_;  // of the look's batches, and then of the fresh ones
};

}  // namespace warmstart
