from differences.stored import Model


def test_a_healthy_upgrade_is_go_with_every_aspect_the_same(compared):
    done = compared([Model()], [Model()])
    assert done.answer == "GO" and {each["state"] for each in done.saved["differences"]} == {"same"}
    assert {"answers", "latency", "throughput", "memory"} <= {each["aspect"] for each in done.saved["differences"]}
