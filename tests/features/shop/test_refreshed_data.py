"""Services whose data is renewed on a schedule."""

import shutil

import pytest

from automaton.core.clock import HOUR, MINUTE
from tests.sandbox.test_network import require_backend
from tests.support.shop import SHOUT, publish

READ = 'cat data/log; echo more 2>/dev/null >>"$AUTOMATON_DATA/log" && echo written; true'


def editions(seller):
    return list(seller.home.glob("service-data/*"))


@pytest.mark.parametrize(
    "backend", ["bubblewrap", pytest.param("sandlock", marks=pytest.mark.peer)]
)
def test_data_is_renewed_without_a_model_and_orders_can_only_read_it(seller, buyer, site, backend):
    require_backend(backend)
    seller.set(sandbox__backend=backend, sandbox__network="127.0.0.1")
    rate = f"http://127.0.0.1:{site.port}/rate"
    fetch = f"import urllib.request as u; print(u.urlopen({rate!r}).read().decode())"
    (seller.workspace / "fetch.py").write_text(fetch)
    site.files["/rate"] = b"1.10"
    refresh = ("--refresh", "python3 fetch.py >>data/log", "--every", "0 * * * *")
    url = publish(seller, "rates", READ, *refresh)

    def sold():
        return seller.during(buyer.buy, url, "").text.split()

    site.files["/rate"] = b"1.12"
    assert sold() == ["1.10"]
    seller.wait(HOUR)
    assert (sold(), seller.provider.requests) == (["1.10", "1.12"], [])

    seller.do("pause")
    seller.wait(HOUR)
    site.files["/rate"] = b"1.15"
    seller.do("resume")
    seller.wait(MINUTE)
    seller.wait(MINUTE)
    assert (sold()[:3], len(editions(seller))) == (["1.10", "1.12", "1.15"], 1)

    # As after a restore.
    shutil.rmtree(seller.home / "service-data")
    assert "not ready yet" in " ".join(sold())
    seller.wait(MINUTE)
    assert sold() == ["1.15"]

    del site.files["/rate"]
    for _ in range(4):
        seller.wait(HOUR)
    [notice] = seller.notices("fault")
    assert "rates cannot be kept up to date, and it sells older data" in notice
    assert "404" in notice and sold() == ["1.15"]
    assert any("rates cannot be kept" in str(request) for request in seller.provider.requests)
    seller.do("services", "withdraw", "rates")
    seller.wait(MINUTE)
    assert editions(seller) == []


def test_a_refresh_cannot_show_orders_more_than_its_own_data(seller):
    private = seller.home / "private"
    for refresh, cause in [
        ("true", "left nothing in ./data"),
        (f"rmdir data; ln -s {private} data", "left nothing in ./data"),
        ("truncate -s 201M data/all", "over 200 MB"),
        (f"ln -s {private}/state.db data/log", "the trial failed"),
    ]:
        draft = SHOUT | {"command": "head -c 9 data/log", "refresh": refresh, "every": "* * * * *"}
        assert cause in seller.use("publish_service", **draft)
    seller.wait(MINUTE)
    assert editions(seller) == []
