from stopwise_service.jobs.queue import Queue


def queue_of(*job_ids):
    queue = Queue()
    for job_id in job_ids:
        queue.add_job(job_id)
    return queue


def started(queue, lanes=1):
    return [(turn.job_id, turn.lane) for turn in iter(lambda: queue.next_turn(lanes), None)]


def test_the_oldest_run_and_the_newest_is_tried():
    queue = queue_of("a", "b", "c", "d")
    assert started(queue, lanes=2) == [("a", "single"), ("b", "single"), ("d", "trial")]
    assert queue.waiting_jobs == 1


def test_a_job_that_fails_its_trial_keeps_its_place_and_is_not_tried_again():
    queue = queue_of("a", "b")
    started(queue)
    queue.running["b"].failed_trial = True
    queue.leave(queue.running["b"])
    assert started(queue) == []
    queue.add_job("c")
    queue.leave(queue.running["a"])
    assert started(queue) == [("b", "single"), ("c", "trial")]


def test_a_job_on_trial_takes_a_free_lane_without_starting_again():
    queue = queue_of("a", "b")
    started(queue)
    queue.leave(queue.running["a"])
    assert started(queue) == []
    assert (queue.running["b"].lane, queue.waiting_jobs) == ("single", 0)


def test_batches_take_turns_in_lanes_of_their_own():
    queue = queue_of("job")
    queue.add_rows("large", ["l1", "l2", "l3"])
    queue.add_rows("small", ["s1"])
    assert started(queue, lanes=3) == [("job", "single"), ("l1", "row"), ("s1", "row"), ("l2", "row")]
    queue.leave(queue.running["s1"])
    assert (queue.has_rows("large"), queue.has_rows("small"), queue.waiting_rows) == (True, False, 1)
