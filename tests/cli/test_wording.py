import pytest

from crowd_models.cli.wording import for_the_terminal


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Say so with gold_chosen= (--gold-chosen).", "Say so with --gold-chosen."),
        ("Use Tags.from_long or read(answers='tags') (--answers tags).", "Use --answers tags."),
        ('Use sample(model, method="gibbs").', "Use --method gibbs."),
        ("threshold must be above 0.", "--threshold must be above 0."),
        ("This needs item_prior.", "This needs --item-prior."),
        ("The fit's worker 'fit_em' is in item_prior.csv.",) * 2,
    ],
)
def test_flags_replace_pythons_names_but_not_the_users(message, shown):
    assert for_the_terminal(message, ["threshold", "item_prior"]) == shown
