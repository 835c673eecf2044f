import json
import os
import shutil
import subprocess
import sys

import pytest

from tritoncheck.engines import weights
from tritoncheck.models.served import mounts_for
from tritoncheck.support.errors import BadInput

TOKEN = "hf_" + "s3cret" * 6


def safetensors(**tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, content in tensors.items():
        header[name] = {"dtype": "U8", "shape": [len(content)], "data_offsets": [len(data), len(data) + len(content)]}
        data += content
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def download(name, web, cache):
    """In a process of its own, since the hub's client reads its environment once."""
    env = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    env |= {"HF_ENDPOINT": web.url, "HF_TOKEN": TOKEN, "HF_HOME": str(cache / "hf"), "TRITONCHECK_CACHE": str(cache)}
    program = f"from tritoncheck.engines import weights; print(weights.find({name!r}).folder)"
    return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=120)


def test_a_model_is_downloaded_once_and_a_copied_cache_works_offline(web, tmp_path, monkeypatch):
    files = {"config.json": b"{}", "model.safetensors": b"w", "pytorch_model.bin": b"w", "onnx/config.json": b"{}"}
    commit = "0" * 40
    listing = {"id": "org/tiny", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
    tree = [{"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()]
    web.files |= {f"/org/tiny/resolve/{commit}/{name}": data for name, data in files.items()}
    web.files["/api/models/org/tiny/revision/main"] = web.files["/api/models/org/tiny"] = json.dumps(listing).encode()
    web.files[f"/api/models/org/tiny/tree/{commit}"] = json.dumps(tree).encode()
    done = download("org/tiny", web, tmp_path / "first")
    assert done.returncode == 0, done.stderr

    monkeypatch.setenv("TRITONCHECK_CACHE", str(shutil.move(tmp_path / "first", tmp_path / "second")))
    monkeypatch.delattr(weights, "_download")
    assert sorted(path.name for path in weights.find("org/tiny").folder.glob("[!.]*")) == [
        "config.json",
        "model.safetensors",
    ]


def test_a_refused_download_is_infrastructure_and_keeps_the_token_secret(web, tmp_path):
    done = download("org/gated", web, tmp_path)
    assert "Infrastructure: Could not download the model org/gated" in done.stderr
    assert "403" in done.stderr
    assert TOKEN not in done.stdout + done.stderr
    assert not list((tmp_path / "models").iterdir())


@pytest.mark.parametrize("name", ["/no/such/folder", "two words", "a/b/c"])
def test_a_name_that_is_no_model_is_refused(name):
    with pytest.raises(BadInput, match=name):
        weights.find(name)


def test_a_tied_output_layer_gets_a_shard_of_its_own(tmp_path):
    (tmp_path / "config.json").write_text('{"tie_word_embeddings": true}')
    original = safetensors(**{"model.norm.weight": b"norm", "model.embed_tokens.weight": b"embeddings"})
    (tmp_path / "model.safetensors").write_bytes(original)
    weights.untie(tmp_path)

    shards = weights.read_json(tmp_path / "model.safetensors.index.json")["weight_map"]
    assert (tmp_path / shards["model.norm.weight"]).read_bytes() == original
    head = (tmp_path / shards["lm_head.weight"]).read_bytes()
    start = 8 + int.from_bytes(head[:8], "little")
    assert json.loads(head[8:start])["lm_head.weight"] == {"dtype": "U8", "shape": [10], "data_offsets": [0, 10]}
    assert head[start:] == b"embeddings"
    assert weights.Weights(tmp_path).config == {"tie_word_embeddings": False}


def test_a_snapshot_of_links_is_mounted_with_its_blobs(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "123").touch()
    (snapshot / "model.safetensors").symlink_to("../../blobs/123")
    assert mounts_for(snapshot) == [snapshot, blobs]


@pytest.mark.parametrize(("numbers", "tokens"), [(range(10), 5), (range(500), 5), (range(1000), 3)])
def test_prompts_are_sized_by_the_tokenizer(tmp_path, numbers, tokens):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {str(n): n for n in numbers}}}))
    assert weights.tokens_per_number(tmp_path) == tokens
