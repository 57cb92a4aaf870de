"""The kNN probe of self-supervised learning: how well do frozen embeddings separate the classes?

It uses cosine distance, softmax weights, and four values of k from one search. It needs torch.
"""

import torch
from sklearn.datasets import load_digits

import gpuknn

device = "cuda" if torch.cuda.is_available() else "cpu"
pixels, digits = load_digits(return_X_y=True)
images = torch.tensor(pixels / 16, dtype=torch.float32, device=device).reshape(-1, 1, 8, 8)
labels = torch.tensor(digits, device=device)

# An untrained network stands in for your encoder.
torch.manual_seed(0)
encoder = torch.nn.Sequential(torch.nn.Conv2d(1, 8, 3), torch.nn.ReLU(), torch.nn.Flatten())
with torch.no_grad():
    embeddings = encoder.to(device)(images)
train, test = torch.randperm(len(images), device=device).split([1400, len(images) - 1400])

ks = [10, 20, 100, 200]
probe = gpuknn.KNeighborsClassifier(metric="cosine", weights="softmax", temperature=0.07)
probe.fit(embeddings[train], labels[train])
predictions = probe.predict_multi_k(embeddings[test], ks)  # a (queries, 4) tensor on `device`

accuracies = (predictions == labels[test, None]).double().mean(dim=0)
for k, accuracy in zip(ks, accuracies.tolist(), strict=True):
    print(f"k = {k:3}: {accuracy:.1%}")
