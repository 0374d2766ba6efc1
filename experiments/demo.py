"""What the demo prints: the paper's method on digits, and a fit on invented links, attributes and texts."""

from typing import Any

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.evaluation.report import Document, Table

PEOPLE, LABELS = 600, 90
TOPICS = {
    "chess": "puzzles openings boards clocks endgames books",
    "choir": "songs concerts harmony hymns scores piano",
    "rowing": "boats rivers races oars mornings training",
}


def learner_against_two_stages(records: pd.DataFrame) -> Document:
    """The few rows of Table 2's pipeline that show the idea, as far as they were run."""
    errors = 100 * records.groupby(["method", "p"])["error"].mean()
    dimensions = sorted(records["p"].unique())
    shown = [
        ("Learned together, by the Keras layer", "el-layer-{}", dimensions[0]),
        ("Learned together, the exact optimum", "el-exact-{}", dimensions[0]),
        *((f"Embedded first, in {p} dimensions", "two-stage-{}", p) for p in dimensions),
        ("Always the commoner answer", "constant", dimensions[0]),
    ]
    rows = []
    for title, method, p in shown:
        cells = [errors.get((method.format(loss), p)) for loss in ("lle", "lae")]
        if any(cell is not None for cell in cells):
            rows.append([title, *("" if cell is None else f"{cell:.1f}" for cell in cells)])
    splits = records["split"].nunique()
    return Document(
        "The paper's method, on handwritten digits",
        [
            "Is a digit odd or even? Each image is linked to its 10 nearest, and half are labelled for "
            "training. The paper learns each image's embedding together with the classifier, under a loss "
            "that keeps linked images close: LLE or the Laplacian. Its rivals embed the graph first, "
            "without the labels.",
            Table(
                f"Test error in percent, over {splits} random split{'s' * (splits > 1)}",
                ["Embedding and classifier", "LLE", "Laplacian"],
                rows,
            ),
        ],
    )


def invent(random: np.random.Generator) -> tuple[el.Graph, pd.DataFrame, np.ndarray]:
    """Friendships, a table, and each person's club, of which every source gives a noisy hint of its own."""
    club = np.arange(PEOPLE) % len(TOPICS)

    def hint(reliability: float, count: int = 1) -> np.ndarray:
        """Each person's own club with this probability, and else any club."""
        anyone = random.integers(len(TOPICS), size=(count, PEOPLE))
        return np.where(random.random(anyone.shape) < reliability, club, anyone)

    friends = hint(0.55, 4) + len(TOPICS) * random.integers(PEOPLE // len(TOPICS), size=(4, PEOPLE))
    edges = [(person, friend) for row in friends for person, friend in enumerate(row) if person != friend]
    words = np.array([topic.split() for topic in TOPICS.values()])
    liked = words[hint(0.45, 5), random.integers(words.shape[1], size=(5, PEOPLE))]
    people = pd.DataFrame(
        {
            "age": np.round(random.normal(np.array([45, 55, 35])[club], 9)),
            "district": np.array(["hill", "old town", "riverside"])[hint(0.45)[0]],
            "about": ["I like " + ", ".join(row) for row in liked.T],
        }
    )
    return el.Graph.from_edges(edges, range(PEOPLE)), people, np.array(list(TOPICS))[club]


def sources_alone_and_together(seed: int = 0) -> Document:
    graph, people, clubs = invent(np.random.default_rng(seed))
    sources: dict[str, list[Any]] = {
        "Links": [graph],
        "Attributes": [el.Features(people[["age", "district"]])],
        "Texts": [el.Features(people[["about"]], text="about")],
        "All three": [graph, el.Features(people, text="about")],
    }
    known, others = np.split(np.arange(PEOPLE), [LABELS])
    rows = []
    for name, given in sources.items():
        model = el.EmbeddingClassifierCV(given).fit(known, clubs[known])
        rows.append([name, f"{100 * model.score(others, clubs[others]):.1f}"])
    return Document(
        "Links, attributes and texts, on synthetic data",
        [
            f"{PEOPLE} invented people each belong to one of {len(TOPICS)} equal clubs, and {LABELS} are "
            "labelled. Their friendships, their age and district, and a line about their interests were each "
            "drawn as a noisy hint of the club. This shows how sources combine; it is no benchmark.",
            Table(f"EmbeddingClassifierCV on the other {len(others)}", ["Sources", "Accuracy, %"], rows),
        ],
    )
