"""The numbers of the learner that a measurement or a budget has settled. One set serves all data.

`make ablations` moves each in turn, and docs/results/ablations/table.md has what that costs.
"""

from dataclasses import dataclass

from el_keras.priors.base import LARGEST_BLOCK


@dataclass(frozen=True)
class Defaults:
    # The shares. Their logarithms have a normal prior, so a few labels move them little.
    part_spread: float = 1.2  # of a part's log share, on its own
    family_spread: float = 1.5  # of the parts of one family together, so that a useless source can drop out
    correlation_penalty: float = 1.5  # a part that correlates all items starts low: as noise it harms most
    share_steps: int = 5  # of Newton's method; more only fit the noise of a few labels
    least_share: float = 0.004  # a part costs as much at any share; this grows with the labels to 0.016
    meaning: float = 30.0  # an encoder has learned from far more than the labels, so its parts start high
    inner_layers: float = 4.0  # they know a text's form, which most labels are not about, so they start low

    # The weights of a table's columns. Their logarithms have a prior with a long upper tail.
    column_spread: float = 1.0  # narrower is better where all columns tell a little, wider where few do
    column_steps: int = 10  # twice as many, of L-BFGS, gained nothing
    column_trust: float = 0.5  # of the way to the learned weights, where the table's share is judged

    # The classes' names in the prior mean.
    names_weight: float = 0.4  # well under the labels' own slope, which would let no label overrule
    names_doubt: float = 0.5  # the prior's spread of that slope

    # Holding out.
    folds: int = 5
    most_choosing: int = 1200  # labels that one set of shares is learned from; the cost is cubic
    most_choosing_in_fold: int = 640  # the same for each fold
    most_nested: int = 2000  # with more labels, some are set aside for the shares and the others judge
    most_held_out: int = 20_000  # more would change neither a choice nor the score
    fewest_labels: int = 10  # with fewer, no score is measured

    # Classes.
    pseudo_count: float = 3.0  # added to each class's number of labels
    handful: float = 6.0  # labels a class at which they count half in saying how common the classes are
    bias_variance: float = 0.001  # of a class's calibrated bias, for each label
    prevalence_weight: float = 0.97  # of the unlabelled items, where the labels are so many a class

    # Additions. `expected` is the gain that each is believed to bring, in standard errors.
    self_training_rounds: int = 2
    self_training_noise: float = 3.0  # of a predicted label, in prior variances
    self_training_expected: float = 1.0
    self_training_labels: int = 24  # at which that is doubled; so few can hardly show harm, and gain most
    self_training_pool: int = 1200  # unlabelled items; with many classes, 60 for each up to 5,000
    head_labels: int = 200  # the fewest for a head; 50 for each output if that is more
    column_head_labels: int = 50  # the fewest for a head that sees a table's columns
    column_head_expected: float = 2.0  # of that head for classes, times the column-weighted kernels' share
    head_outputs: int = 20  # the most; each has trees of its own
    doubted_expected: float = -1.0  # of the head, the count ratios and a mixture of two losses

    # Intervals.
    spread_labels: int = 400  # that the widths are learned from
    interval_inflation: float = 1.25  # held-out errors share their training labels, so they vary together

    # Sizes, and budgets in multiplications.
    most_dense: int = LARGEST_BLOCK  # labels whose block of K is factored
    most_double: int = 1000  # labels; above, single precision takes half the time and memory
    most_pairs: int = 100_000  # items whose contexts, or nearest texts, are compared pair by pair
    largest_product: float = 2e9  # items times labels; beyond it the radial parts are taken at low rank
    low_rank_entries: int = 500_000_000
    smoothed_entries: int = 32_000_000  # of one view; a large graph's are narrower
    dense_budget: float = 2e11  # for the block of all labels
    diffusion_budget: float = 2.5e10  # for the blocks that the shares need
    cost_of_all: float = 5e11  # diffusions must earn their part of this as their share, up to a tenth
    solving_budget: float = 1e10  # the same for a loss that needs solves; its own path of strengths is cheap
    advice_budget: float = 3e10  # for the columns of K behind one piece of advice


DEFAULTS = Defaults()
