import pandas as pd
from el_keras_experiments.demo import learner_against_two_stages


def test_the_demo_shows_the_mean_errors_of_the_rows_that_ran():
    errors = {"el-layer-lae": [0.01, 0.02], "el-gd-lae": [0.3, 0.3], "two-stage-lle": [0.1, 0.2]}
    records = pd.DataFrame(
        {"method": method, "p": p, "split": split, "error": error * (1 if p == 5 else 0.5)}
        for method, each in errors.items()
        for split, error in enumerate(each)
        for p in (5, 50)
    )
    assert learner_against_two_stages(records).parts[-1].rows == [
        ["Learned together, by the Keras layer", "", "1.5"],
        ["Embedded first, in 5 dimensions", "15.0", ""],
        ["Embedded first, in 50 dimensions", "7.5", ""],
    ]
