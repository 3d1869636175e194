"""The recipes of the manual, as they are written there."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs

DOCS = Path(__file__).parents[1] / "docs"
NAMES = "codebooks", "indexes", "limits", "scikit-learn"
PAGES = "".join((DOCS / f"{name}.md").read_text("utf-8") for name in NAMES)


def follow(title, **given):
    exec(re.search(rf"## {title}\n.*?```python\n(.*?)```", PAGES, re.DOTALL)[1], given)
    return given


@pytest.mark.parametrize("title", ["One call", "Inner products", "Spilling"])
def test_an_index_finds_its_vectors(title):
    ids = follow(title, X=np.random.default_rng(0).standard_normal((4000, 32), np.float32))["ids"]
    assert list(ids[:, 0]) == [0, 1, 2, 3, 4]
    assert [len(set(own)) for own in ids] == [10] * 5


def test_territories_have_equal_revenue():
    revenue = np.random.default_rng(0).lognormal(7, 1, 2000).round(2)
    made = follow("Territories", places=blobs(2000, 2, clusters=3), revenue=revenue)
    assert np.abs(made["territories"].cluster_weights / made["mean"] - 1).max() <= 0.05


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
