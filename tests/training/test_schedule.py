import pytest

from nmt_core.artifacts.progress import EarlyStopping, Progress
from nmt_core.config.options import Config
from nmt_core.training.schedule import Schedule, StoppingCriterion


def create_schedule(**options):
    defaults = {"learning_rate": 1, "warmup_steps": 9, "cooldown": 0.5}
    return Schedule(Config().with_options(defaults | options), pairs_per_epoch=100)


def test_learning_rate_has_warmup_plateau_and_cooldown():
    rates = [
        create_schedule(max_steps=100).compute_learning_rate(Progress(step))
        for step in (0, 9, 50, 75, 99)
    ]
    assert rates == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_nearest_limit_determines_cooldown_and_stopping():
    schedule = create_schedule(max_steps=1000, max_epochs=2, max_minutes=1)
    assert schedule.compute_learning_rate(Progress(20, epoch=1, epoch_pairs=50)) == pytest.approx(
        0.5
    )
    assert schedule.compute_learning_rate(Progress(20, seconds=54)) == pytest.approx(0.2)
    assert schedule.find_met_criterion(Progress(20, seconds=59)) is None
    assert schedule.find_met_criterion(Progress(20, seconds=60)) is StoppingCriterion.MAX_MINUTES
    assert schedule.is_validation_due(Progress(21, epoch=2))


def test_early_stopping_starts_cooldown_unless_its_limit_is_raised():
    progress = Progress(
        115, early_stopping=EarlyStopping(unimproved_validation_count=3, last_step=100)
    )
    assert create_schedule(patience=3).compute_learning_rate(progress) == pytest.approx(0.5)
    assert create_schedule(patience=4).compute_learning_rate(progress) == 1
    progress.step = 131
    assert (
        create_schedule(patience=3).find_met_criterion(progress) is StoppingCriterion.EARLY_STOPPING
    )
    assert create_schedule(patience=0).find_met_criterion(progress) is None


@pytest.mark.parametrize(("epochs", "first_polish_step"), [(5, 472), (50, 4901)])
def test_dropout_is_disabled_for_final_fraction_or_epoch(epochs, first_polish_step):
    schedule = create_schedule(
        max_epochs=epochs, polish=0.06, dropout_epochs=1, consistency_after=1
    )
    before, during, last = (
        schedule.compute_hyperparameters(Progress(step, *divmod(step, 100), is_in_cooldown=True))
        for step in (first_polish_step - 2, first_polish_step, 100 * epochs - 1)
    )
    assert (before.dropout_scale, before.consistency_weight) == (1, 2)
    assert (during.dropout_scale, during.consistency_weight) == (0, 0)
    assert during.average_steps < before.average_steps
    assert last.learning_rate < 0.01 < 0.07 < during.learning_rate
