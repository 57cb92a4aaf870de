"""The device switch, and arrays coming back as they came, with no GPU."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.devices import choose_place
from gpuknn.backend.gpus import cuda_status
from gpuknn.backend.place import place_of, to_numpy
from tests.support import reference
from tests.support.libraries import CONVERTED

X, Y = np.array([[0.0], [1], [5], [6]]), np.array([3, 3, 8, 8])

without_gpu = pytest.mark.skipif(cuda_status()[0] > 0, reason="there is a GPU")


def fitted(**parameters):
    return gpuknn.KNeighborsClassifier(1, **parameters).fit(X, Y)


@without_gpu
@pytest.mark.parametrize("device", ["cuda", "cuda:0", " CUDA "])
def test_asking_for_a_missing_gpu_is_an_error_that_says_what_to_do(device):
    with pytest.raises(RuntimeError, match=r"CuPy.*nvidia-smi.*or use device='cpu'"):
        fitted(device=device)


@without_gpu
def test_the_parameter_beats_the_context_which_beats_the_environment(monkeypatch):
    monkeypatch.setenv("GPUKNN_DEVICE", "cuda")
    with pytest.raises(RuntimeError, match="device='cuda'"):
        fitted()
    with gpuknn.config_context(device="cpu"):
        assert fitted().device_ == "cpu"
        with pytest.raises(RuntimeError, match="device='cuda'"):
            fitted(device="cuda")
    assert fitted(device="auto").device_ == "cpu"


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", 0])
def test_a_bad_device_is_named_with_its_source(monkeypatch, device):
    with pytest.raises(ValueError, match=r"^device must be 'auto', 'cpu', 'cuda' or 'cuda:N'"):
        fitted(device=device)
    monkeypatch.setenv("GPUKNN_DEVICE", str(device))
    with pytest.raises(ValueError, match=r"^GPUKNN_DEVICE must be"):
        fitted()


def test_results_follow_the_query_wherever_the_model_was_fitted(lib):
    assert lib.back(fitted().predict(lib([[0.4], [9]]))).tolist() == [3, 8]
    model = gpuknn.KNeighborsClassifier(1).fit(lib(X), lib(Y))
    for result in (model.predict([[0.4]]), model.predict_proba([[0.4]]), *model.kneighbors([[9]])):
        assert type(result) is np.ndarray
    assert lib.back(model.kneighbors()[1]).tolist() == [[1], [0], [3], [2]]


@pytest.mark.parametrize(
    ("home", "device", "expected"),
    [("device1", "auto", "device1"), ("device1", "cpu", "cpu"), ("no_float64", "auto", "cpu")],
)
def test_data_is_computed_where_it_is_if_that_has_float64(rng, home, device, expected):
    xp = pytest.importorskip("array_api_strict")
    rows = (rng.normal(size=(200, 5)) + 1e4).astype(np.float32)
    given = xp.asarray(rows, device=xp.Device(home))
    model = gpuknn.NearestNeighbors(n_neighbors=3, device=device).fit(given)
    assert expected in model.device_
    for found, exact in zip(model.kneighbors(given), reference.knn(rows, rows, 3), strict=True):
        assert place_of(found) == place_of(given)
        np.testing.assert_array_equal(to_numpy(found), exact.astype(to_numpy(found).dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_tensors_are_exact_on_the_values_as_given(engine, rng, dtype):
    torch = pytest.importorskip("torch")
    rows = torch.asarray(rng.normal(size=(300, 20))).to(getattr(torch, dtype)).requires_grad_()
    values = rows.detach().double().numpy()
    for found, exact in zip(gpuknn.knn(rows, k=4), reference.knn(values, None, 4), strict=True):
        assert isinstance(found, torch.Tensor)
        np.testing.assert_array_equal(found.numpy(), exact)


@pytest.mark.parametrize("lib", CONVERTED, ids=str, indirect=True)
def test_the_converted_libraries_are_computed_in_numpy(lib):
    assert choose_place(lib([[0.0], [1.0]]), None).is_numpy
