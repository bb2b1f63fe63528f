from nmt_core.artifacts.progress import (
    EarlyStopping,
    LossScaler,
    Progress,
    decode_progress,
    encode_progress,
)


def test_early_stopping_counts_validations_without_better_chrf_or_loss():
    early_stopping, counts = EarlyStopping(), []
    for step, (chrf, loss) in enumerate([(10, 3), (10, 2.999), (9, 3), (9, 2.9), (9, 4), (11, 4)]):
        early_stopping.record_validation(step, chrf, loss)
        counts.append(early_stopping.unimproved_validation_count)
    assert counts == [0, 1, 2, 0, 1, 0]
    assert (early_stopping.best_chrf, early_stopping.best_loss) == (11, 2.9)


def test_nested_state_survives_serialization():
    progress = Progress(
        7, early_stopping=EarlyStopping(30.0, 1.5, 2, 6), loss_scaler=LossScaler(0.5, 4, 1)
    )
    assert decode_progress(encode_progress(progress)) == progress
