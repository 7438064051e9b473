import pytest

from lmduel._util.threads import over_spans, spans


@pytest.fixture(autouse=True, params=["1", "2", "7"])
def _threads(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", request.param)


@pytest.mark.parametrize("stop", [3, 4, 1000])
def test_every_piece_is_done_and_comes_back_in_order(stop):
    assert over_spans(lambda low, high: (low, high), 3, stop, 7) == spans(3, stop, 7)


@pytest.mark.parametrize("broken", [0, 1, 57, 99])
def test_an_error_in_any_thread_is_raised(broken):
    with pytest.raises(ZeroDivisionError):
        over_spans(lambda low, high: 1 / (low - broken), 0, 100, 1)
