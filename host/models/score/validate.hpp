// Checks input at the door. Everything here throws std::invalid_argument with a key and a remedy.
#pragma once

#include "host/models/score/size.hpp"
#include "warmstart/sample.hpp"
#include "warmstart/train.hpp"

namespace warmstart {

/// The checks that need no matrix, so that a file can fail before its matrices are made.
void validate_settings(const Loss& loss, Law law, bool points, const EstimateOptions& estimate);

/// Those of one subspace are not the `whole`, and may all be 0.
void validate_weights(const Vector& weights, Index modes, const char* table, bool whole = true);

void require_finite(const Matrix& m, const std::string& key);

/// For `subject`, which is another kind of model than a simple mixture.
void refuse_quadrature(const EstimateOptions& estimate, const char* subject);

/// The settings of a problem with several subspaces, factors or free weights.
void validate_general(bool symmetric, const EstimateOptions& estimate);

/// Why the loss against the true score of this mixture is out of reach, or nothing if it is not.
std::string score_obstacle(const Data& data, bool symmetric, const EstimateOptions& estimate);
void require_true_score(const Data& data, const Loss& loss, bool symmetric,
                        const EstimateOptions& estimate);

/// The shapes and values of data of this dimension.
void validate_data(const Data& data, Index dim);

/// Of Data or a Model with so many modes: its basis, means, weights, subspaces and factors.
template <class Mixture>
void validate_modes(const Mixture& mixture, Index modes, const char* table);

void validate_for_sampling(const Data& data, const Loss& loss);
void validate_reverse(const Reverse& reverse);

/// Runs checks whose messages speak of [data] for a table of another name.
void with_data_called(const std::string& table, const std::function<void()>& check);

/// What a descent of any family is to record. `table` names the options in messages.
void check_records(const Descent& descent, bool points, const std::string& table);

/// Whether the descent has frozen subspaces, an anchor or a rank.
bool is_tuned(const Descent& descent);

/// The loss by which a descent's steps compare: the held-out one, or that on a whole mixture.
double merit_of(const HistoryRow& row, const Data& data);
void check_early_stopping(const Descent& descent, const Data& data, const std::string& table);

}  // namespace warmstart
