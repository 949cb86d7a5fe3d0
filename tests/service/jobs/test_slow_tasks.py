"""A task that outlasts a job's admission. Suspending the worker makes any task that slow."""

from tests.servers import eventually
from tests.service.samples import MAX_CALL, PUT, changed, ended, price, submit


def test_a_slow_first_task_keeps_its_worker_and_its_work(start_server):
    server = start_server(max_check_seconds=600)
    (worker,) = server.workers()
    for request, status in [(PUT, "succeeded"), (changed(PUT, "solver", max_seconds=4000), "failed")]:
        worker.suspend()
        location = submit(server, request)
        assert server.http.get(location).json()["status"] == "running"
        worker.resume()
        assert ended(server, location)["status"] == status
    assert server.workers() == [worker]

    worker.suspend()
    server.http.post(f"{submit(server, MAX_CALL)}/cancel")

    def is_replaced():
        assert server.ready()
        return not worker.is_running()

    eventually(is_replaced)
    assert server.ready()
    assert "A worker was stopped" in server.log.read_text()
    assert price(server, PUT)["converged"]
