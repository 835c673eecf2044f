"""After a warm-up, host memory, GPU memory, shared memory and open files level off."""

from tritoncheck import Fault, Leak, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("memory_leak", "file_leak"))


@needs(each_model="asked")
def test_memory_levels_off(triton):
    model = triton.own_model()
    with symptom(Leak):
        model.assert_no_leak()
