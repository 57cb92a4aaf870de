"""Make a classifier twenty times smaller, check that it stayed accurate, and ship it as a file."""

import tempfile
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpuknn

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X.astype("float32"), y, stratify=y, random_state=0)

full = gpuknn.KNeighborsClassifier().fit(X, y)
small = gpuknn.shrink(X, y, keep="5%", random_state=0)

print("Candidates, judged on held-out training rows:")
curve = small.curve_
for size, accuracy, method in zip(curve.sizes, curve.accuracies, curve.methods, strict=True):
    print(f"{size:7,} rows  {accuracy:6.1%}  {method}")
print(f"Chosen: {small.method_}, k = {small.n_neighbors_}, {small.weights_} weights\n")

with tempfile.TemporaryDirectory() as folder:
    for name, model in {"full": full, "small": small}.items():
        path = Path(folder) / f"{name}.gpuknn"
        gpuknn.save(model, path)
        accuracy = gpuknn.load(path).score(X_test, y_test)
        kilobytes = path.stat().st_size / 1000
        print(f"{name}: {model.n_samples_fit_:,} rows, {kilobytes:.0f} kB, {accuracy:.1%} on test")
