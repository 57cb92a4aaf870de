"""Find mislabelled digits, and see what mending them does for a classifier."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpuknn

images, digits = load_digits(return_X_y=True)
X, queries, truth, answers = train_test_split(images, digits, stratify=digits, random_state=0)

# Spoil a tenth of the training labels.
rng = np.random.default_rng(0)
y = truth.copy()
spoiled = rng.choice(len(y), len(y) // 10, replace=False)
y[spoiled] = (y[spoiled] + rng.integers(1, 10, len(spoiled))) % 10

audit = gpuknn.audit_labels(X, y)
found = np.isin(spoiled, audit.suspects).sum()
print(f"{len(audit.suspects)} suspects, among them {found} of the {len(spoiled)} spoiled rows")
for row in audit.suspects[:5]:
    print(
        f"row {row:4}: labelled {y[row]}, suggested {audit.suggested[row]}, "
        f"score {audit.score[row]:.2f}, nearest labels {y[audit.neighbors[row, :5]]}"
    )

kept = np.setdiff1d(np.arange(len(y)), audit.suspects)
for name, rows, labels in [
    ("as labelled", X, y),
    ("without the suspects", X[kept], y[kept]),
    ("with the suggested labels", X, audit.suggested),
]:
    accuracy = gpuknn.KNeighborsClassifier(1).fit(rows, labels).score(queries, answers)
    print(f"1-NN {name}: {accuracy:.1%}")
