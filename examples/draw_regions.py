"""Draw what editing and then condensing do to two overlapping classes.

python examples/draw_regions.py docs/images/regions.png
"""

import sys

from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import make_moons

import gpuknn

X, y = make_moons(1200, noise=0.3, random_state=0)
X_test, y_test = make_moons(20_000, noise=0.3, random_state=1)

edit = gpuknn.Multiedit(random_state=0)
condense = gpuknn.CondensedNearestNeighbor(random_state=0)
stages = {"1-NN on all rows": [], "Edited": [edit], "Edited, then condensed": [edit, condense]}

figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
for ax, (name, reducers) in zip(axes, stages.items(), strict=True):
    model = gpuknn.ReducedClassifier(reducers, gpuknn.KNeighborsClassifier(1)).fit(X, y)
    gpuknn.plot.decision_regions(model, X, y, kept=model.sample_indices_, ax=ax)
    outcome = f"{model.n_samples_fit_:,} rows, {model.score(X_test, y_test):.1%} right on new data"
    ax.set(title=name, xlabel=outcome, xticks=[], yticks=[])
    ax.get_legend().remove()
    print(f"{name}: {outcome}")

path = sys.argv[1] if len(sys.argv) > 1 else "regions.png"
figure.savefig(path, dpi=100)
Image.open(path).convert("RGB").quantize(96).save(path, optimize=True)  # a palette makes it small
