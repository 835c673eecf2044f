"""The source of cases in which each check is named for the verdict that it has to get."""

HEADER = """
import asyncio, multiprocessing.pool, signal, threading
from concurrent.futures import ThreadPoolExecutor
import numpy
import helpers
from tritoncheck import Echo, Model, Python, Refused, ServerDied, background, expect, require

def show_the_symptom():
    with symptom():
        expect("the bug", 1, 2)

class CrashesAsItStops:
    def execute(self, requests): pass
    def finalize(self): os.kill(os.getppid(), signal.SIGSEGV)
"""
HELPERS = """
def check_ready(server, wanted=True):
    assert server.is_ready() == wanted

def always_true(server):
    assert (not server.is_ready(), "always true")
"""
# These verdicts hold with the whole case waived.
HIDDEN_ENDINGS = """
def test_known_with_nothing_else_wrong(triton):
    triton.serve()
    show_the_symptom()

def test_failed_killed_before_its_symptom(triton):
    os.kill(triton.serve().processes()[0].pid, signal.SIGKILL)
    show_the_symptom()

def test_failed_killed_before_a_skip(triton):
    os.kill(triton.serve().processes()[0].pid, signal.SIGKILL)
    require(False, "no scene")

def test_failed_death_caught_by_the_case(triton):
    server = triton.serve()
    os.kill(server.processes()[0].pid, signal.SIGKILL)
    with pytest.raises(ServerDied):
        server.wait_until(lambda: False, "nothing")

def test_failed_frozen_before_its_symptom(triton):
    os.kill(pid := triton.serve().processes()[0].pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    show_the_symptom()

def test_failed_first_of_two_servers_killed(triton):
    os.kill(triton.serve().processes()[0].pid, signal.SIGKILL)
    assert triton.serve().is_ready()

def test_failed_subtest(triton, subtests):
    assert triton.serve().is_ready()
    with subtests.test():
        assert 1 == 2

def test_failed_subtest_before_its_symptom(triton, subtests):
    triton.serve()
    with subtests.test():
        assert 1 == 2
    show_the_symptom()

def test_not_run_skipped_subtest(triton, subtests):
    assert triton.serve().is_ready()
    with subtests.test():
        require(False, "no scene")

def test_failed_on_a_thread(triton):
    assert triton.serve().is_ready()
    thread = threading.Thread(target=expect, args=["one", 1, 2])
    thread.start()
    thread.join()

def test_failed_in_a_pool_that_is_never_read(triton):
    server = triton.serve()
    assert server.is_ready()
    with ThreadPoolExecutor() as pool:
        pool.map(helpers.check_ready, [server], [False])

def test_failed_in_a_pool_of_multiprocessing(triton):
    assert triton.serve().is_ready()
    with multiprocessing.pool.ThreadPool() as pool:
        pool.apply_async(expect, ["one", 1, 2]).wait()

def test_failed_in_the_background_and_only_looked_at(triton):
    server = triton.serve()
    assert server.is_ready()
    background(helpers.check_ready, server, False).exception()

def test_failed_in_a_task_that_is_only_waited_for(triton):
    async def wait(server):
        await asyncio.wait([asyncio.create_task(asyncio.to_thread(helpers.check_ready, server, False))])
    assert (server := triton.serve()).is_ready()
    asyncio.run(wait(server))

def test_failed_in_a_process(triton):
    assert triton.serve().is_ready()
    multiprocessing.get_context("fork").Process(target=expect, args=["one", 1, 2]).start()

def test_error_thread_left_running(triton):
    assert triton.serve().is_ready()
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()

def test_failed_replaced_by_a_skip(triton):
    triton.serve()
    try:
        expect("one", 1, 2)
    finally:
        pytest.skip("later")

def test_failed_replaced_by_its_symptom(triton):
    triton.serve()
    try:
        expect("one", 1, 2)
    finally:
        show_the_symptom()

@pytest.fixture
def fails_afterwards():
    yield
    assert False

def test_failed_in_a_fixture_after_its_symptom(triton, fails_afterwards):
    triton.serve()
    show_the_symptom()

def test_failed_crash_after_sigterm(triton):
    server = triton.serve(Python("m", CrashesAsItStops))
    assert server.is_ready()
    server.signal(signal.SIGTERM)

def test_failed_crash_in_a_stop_that_is_not_read(triton):
    triton.serve(Python("m", CrashesAsItStops)).stop()
    show_the_symptom()

def test_known_crash_in_a_stop_that_is_its_symptom(triton):
    stopped = triton.serve(Python("m", CrashesAsItStops)).stop()
    with symptom():
        expect("the exit code", stopped.exit_code, 0)

def test_passed_sigterm_with_a_request_at_a_gate(triton):
    server = triton.serve(Echo(gated=True))
    assert not server.send("echo", {"x": 1}).answered()
    server.gate().wait_for_arrivals()
    server.signal(signal.SIGTERM)
"""
NOTHING_JUDGED = """
def test_error_only_serves(triton):
    triton.serve()

def test_error_only_looks(triton):
    return triton.serve(Echo()).infer("echo", {"x": 1}).ok

def test_error_assert_in_an_empty_loop(triton):
    for stub in triton.serve().stubs("none"):
        assert stub.pid

def test_error_assert_in_an_empty_loop_on_one_line(triton):
    for stub in triton.serve().stubs("none"): assert stub.pid

def test_error_judgement_returned(triton):
    assert (server := triton.serve()).is_ready()
    return server.state("m") == "READY"

def test_error_method_not_called(triton):
    assert triton.serve().is_ready

def test_error_coroutine_not_awaited(triton):
    async def judge():
        expect("one", 1, 2)
    assert triton.serve().is_ready()
    judge()

def test_passed_assert_in_a_task(triton):
    async def judge(server):
        await asyncio.to_thread(helpers.check_ready, server)
    asyncio.run(judge(triton.serve()))

def test_error_assert_caught(triton):
    server = triton.serve()
    try:
        assert not server.is_ready()
    except AssertionError:
        pass

def test_error_assert_of_a_tuple_in_a_helper(triton):
    helpers.always_true(triton.serve())

def test_error_waits_for_any_state(triton):
    server = triton.serve()
    server.wait_until(lambda: server.state("absent"), "READY")

def test_error_truth_of_a_connection(triton):
    assert triton.serve().send("absent", {"x": 1})

def test_error_truth_of_a_future(triton):
    future = background(triton.serve().is_ready, "absent")
    future.result()
    assert future

def test_error_reply_compared_with_a_status(triton):
    assert triton.serve().infer("absent", {"x": 1}) != 400

def test_error_not_applicable_for_what_the_target_did(triton):
    if not triton.serve().infer("absent", {"x": 1}).ok:
        raise NotApplicable("it cannot")

def test_not_applicable_by_version(triton):
    triton.serve()
    raise NotApplicable(f"not in {triton.version}")

def test_passed_plain_assert(triton):
    assert triton.serve().is_ready()

def test_passed_assert_in_a_loop_on_one_line(triton):
    for server in [triton.serve()]: assert server.is_ready()

def test_passed_assert_in_a_helper(triton):
    helpers.check_ready(triton.serve())

def test_passed_assert_on_a_thread(triton):
    with ThreadPoolExecutor() as pool:
        pool.submit(helpers.check_ready, triton.serve()).result()

def test_passed_assert_written_out(triton):
    if not triton.serve().is_ready():
        pytest.fail("not ready")

def test_passed_by_numpy(triton):
    numpy.testing.assert_allclose(triton.serve(Echo()).infer("echo", {"x": 1})["y"], [1])

def test_passed_by_pytest_raises(triton):
    with pytest.raises(Refused):
        triton.serve().infer("absent", {"x": 1})["y"]

def test_passed_symptom_block(triton):
    with symptom():
        triton.serve()
"""
SAYS_WHAT_IT_DOES = """
def leave_a_child(request):
    import subprocess
    return {"y": subprocess.Popen(["sleep", "600"]).pid}

def test_failed_process_left_after_a_stop(triton):
    server = triton.serve(Python("m", leave_a_child))
    server.infer("m", {"x": 1})
    server.stop()
    expect("what is left", server.processes(), [])

def test_failed_region_left_after_a_kill(triton):
    server = triton.serve(Echo())
    region = "/dev/shm/" + server.stubs("echo")[0].command[2].lstrip("/")
    server.signal(signal.SIGKILL, server.stubs("echo")[0])
    server.signal(signal.SIGKILL)
    server.wait_for_exit()
    assert not os.path.exists(region)

def test_passed_nothing_left_after_a_stop(triton):
    server = triton.serve(Echo())
    server.stop()
    expect("what is left", server.processes(), [])

def test_passed_one_of_two_namespaced_models_is_broken(triton):
    flags = ["--model-namespacing=true", "--exit-on-error=false"]
    server = triton.serve(Echo("m"), Python("m", "raise ValueError", repository=1), flags=flags, ready=[])
    expect("the state", [server.state("m"), server.model_states()["m"]], ["UNAVAILABLE"] * 2)

@pytest.mark.parametrize("value", [1.9, 2**40, "7", None])
def test_error_value_that_the_type_would_change(triton, value):
    assert triton.serve(Echo()).infer("echo", {"x": [value]}).ok

def test_passed_options_of_an_output(triton):
    server = triton.serve(Echo())
    for client in (server, server.grpc):
        expect("the class", client.infer("echo", {"x": [3, 9]}, outputs={"y": {"classification": 1}})["y"], ["9:1"])

def test_error_two_models_of_one_name(triton):
    assert triton.serve(Echo(), Echo()).is_ready()

@needs(engine=True, gpus=2)
def test_error_pinned_and_split(triton):
    assert triton.serve(Llm(gpu=1, ranks=2)).is_ready()

def test_passed_flags_written_with_a_space(triton):
    server = triton.serve(Echo("a"), Echo("b"), flags=["--model-control-mode", "explicit", "--load-model", "a"])
    expect("what is ready", [server.is_ready("a"), server.is_ready("b")], [True, False])

def test_error_a_port_of_its_own(triton):
    assert triton.serve(flags=["--http-port=1"]).is_ready()
"""
