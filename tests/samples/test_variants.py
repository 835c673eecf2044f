import numpy as np

from tritoncheck.models.config import parse_config
from tritoncheck.samples import mistakes, variants
from tritoncheck.samples.made_up import made_up, tried_on

IDS, MASK = (f'input {{ name: "{name}" data_type: TYPE_INT64 dims: -1 %s }}' for name in ("ids", "mask"))
IMAGE = 'input { name: "image" data_type: TYPE_FP32 dims: [3, -1, -1] } max_batch_size: 4'


def arrays(sample):
    return {tensor.name: tensor.array for tensor in sample.steps[0]}


def shapes(named):
    return {name: [array.shape for array in arrays(sample).values()] for name, sample in named}


def test_the_order_of_a_configs_inputs_does_not_change_its_samples():
    inputs = [f'input {{ name: "{name}" data_type: TYPE_FP32 dims: 4 }}' for name in "ab"]
    one, other = (made_up(parse_config(" ".join(order)), None)[0]().steps[0] for order in (inputs, inputs[::-1]))
    assert [(each.name, each.array.tolist()) for each in one] == [(each.name, each.array.tolist()) for each in other]


def test_samples_are_made_up_again_within_a_tensorrt_profile():
    def refusal_of(sample):
        for axis, (least, most) in {2: (48, 48), 3: (100, 2048)}.items():
            if not least <= (size := arrays(sample)["image"].shape[axis]) <= most:
                return (
                    "request specifies invalid shape for input 'image' for m_0. Error details: model expected the "
                    f"shape of dimension {axis} to be between {least} and {most} but received {size}"
                )
        return None

    tried = tried_on(refusal_of, parse_config(IMAGE), None)
    assert tried.were_resized and [arrays(read())["image"].shape for read in tried.taken] == [(1, 3, 48, 100)] * 8


def test_a_refused_sample_is_left_out_unless_all_are():
    config = parse_config(IDS % "")
    some = tried_on(lambda sample: "too short" if arrays(sample)["ids"].size < 16 else None, config, None)
    assert (len(some.all), len(some.taken), len(tried_on(lambda _: "no", config, None).taken)) == (8, 4, 8)


def test_long_requests_repeat_the_samples_own_values_and_are_bounded():
    config = parse_config(f"{IDS % ''} {MASK % ''} max_batch_size: 4")
    sample = made_up(config, None)[0]()
    grown = dict(variants.longer(sample, config))
    assert list(shapes(grown.items()).values()) == [[(1, length)] * 2 for length in variants.LENGTHS]
    assert np.array_equal(arrays(grown["a request of length 160"])["ids"], np.tile(arrays(sample)["ids"], 10))
    config = parse_config(IMAGE)
    assert len(list(variants.longer(made_up(config, None)[0](), config))) == 2


def test_an_optional_input_is_as_long_as_the_others():
    config = parse_config(f"{IDS % ''} {MASK % 'optional: true'}")
    [(name, sample)] = variants.with_other_optional_inputs(made_up(config, None)[0](), config)
    assert shapes([(name, sample)]) == {"a request with the optional input mask": [(16,), (16,)]}
    without = shapes(variants.with_other_optional_inputs(sample, config))
    assert without == {"a request without the optional input mask": [(16,)]}


def test_no_mistake_makes_a_count_large():
    config = parse_config('input { name: "steps" data_type: TYPE_INT32 dims: 1 }')
    spoiled = dict(mistakes.with_odd_values(made_up(config, None)[0](), config))
    assert list(spoiled) == ["negative numbers", "only zeros"]
