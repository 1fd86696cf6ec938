import pytest


@pytest.fixture(params=["numpy", "cpu"])
def on_host(request, monkeypatch):
    """Runs a test with each of these as the default device, where the emulator would take too long."""
    monkeypatch.setenv("CUSS_DEVICE", request.param)
