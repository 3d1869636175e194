"""The recipes of the manual, as they are written there."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from support import blobs

DOCS = Path(__file__).parents[1] / "docs"
PAGES = "".join((DOCS / name).read_text("utf-8") for name in ("codebooks.md", "scikit-learn.md"))


def follow(title, **given):
    exec(re.search(rf"## {title}\n.*?```python\n(.*?)```", PAGES, re.DOTALL)[1], given)
    return given


def test_an_index_finds_its_vectors():
    X = blobs(4000, 32, dtype=np.float32)
    index = follow("An IVF-PQ index", X=X)["index"]
    assert np.mean(index.search(X, 1)[1][:, 0] == np.arange(len(X))) > 0.99


def test_weights_at_four_bits():
    W = np.random.default_rng(0).standard_normal((8, 512), np.float32)
    made = follow("A weight matrix at 4 bits", W=W)
    np.testing.assert_array_equal(made["packed"] >> 4, made["fit"].labels[:, 1::2])
    assert np.square(made["restored"] - W).mean() < 0.0095  # the best for normal values at large


def test_a_palette_keeps_an_image_of_few_colours():
    random = np.random.default_rng(0)
    images = random.integers(256, size=(3, 16, 3), dtype=np.uint8)[
        :, random.integers(16, size=(20, 30))
    ]
    np.testing.assert_array_equal(follow("A palette", images=images)["painted"], images)


def test_a_table_with_categories_and_gaps():
    kinds = np.arange(90) % 3
    table = pd.DataFrame(
        {
            "size": kinds * 10 + blobs(90, 1, 1)[:, 0],
            "colour": np.array(["red", "green", "blue"])[kinds],
        }
    )
    table.loc[1, "size"], table.loc[2, "colour"] = np.nan, None
    made = follow("A table with categories and gaps", table=table)
    assert len(set(zip(kinds, made["labels"], strict=True))) == len(set(made["labels"])) == 3
    assert made["model"].predict(table[:1].assign(colour="mauve")) == made["labels"][0]
