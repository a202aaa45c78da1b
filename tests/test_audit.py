"""`audit` gives the same rows for a model however it was saved, and refuses what it cannot read."""

import argparse
import json
import subprocess
import sys
from collections import UserDict, deque, namedtuple
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import prune

import benford_research as br
from benford_research.analysis.audit import plot_depth


class AttributeDict(dict):
    "As in Lightning's hyperparameters."


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv1d(8, 16, 3), nn.BatchNorm1d(16), nn.Flatten(), nn.Linear(16, 10))


def rows(table):
    return sorted(zip(table["name"], table["kind"], table["counts"], table["excluded"], strict=True))


def adam_state(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    return optimizer.state_dict()


def test_rows_of_a_live_model(model):
    table = br.audit(model).set_index("name")
    assert table["kind"].tolist() == ["weight", "vector", "vector", "vector", "buffer", "buffer", "weight", "vector"]
    digits = [int(f"{abs(w):.9e}"[0]) for w in model[3].weight.flatten().tolist()]
    assert table.loc["3.weight", "counts"] == tuple(np.bincount(digits)[1:])
    assert table.loc["1.bias", ["n", "excluded", "verdict"]].tolist() == [0, 16, "too few"]


@pytest.mark.parametrize("nesting", ["plain", "legacy", "ddp", "compiled", "lightning", "script"])
def test_torch_files(model, tmp_path, nesting):
    state, adam = model.state_dict(), adam_state(model)
    settings = AttributeDict(lr=np.float64(0.1), loss=nn.CrossEntropyLoss(), folder=tmp_path)
    content = {
        "ddp": {"model_state_dict": {f"module.{k}": v for k, v in state.items()}, "optimizer_state_dict": adam},
        "compiled": {f"_orig_mod.{k}": v for k, v in state.items()},
        "lightning": {"state_dict": state, "optimizer_states": [adam], "hyper_parameters": settings},
        "script": {"net": state, "args": argparse.Namespace(lr=0.1), "rng": np.random.get_state(), "adam": adam},
    }.get(nesting, state)
    torch.save(content, tmp_path / "model.ckpt", _use_new_zipfile_serialization=nesting != "legacy")
    assert rows(br.audit(tmp_path / "model.ckpt")) == rows(br.audit(content)) == rows(br.audit(model))


def test_fastai_files(model, tmp_path):
    from fastai.data.core import DataLoaders
    from fastai.learner import Learner

    class Samples(list):
        def new_empty(self):
            return Samples()

    loaders = DataLoaders.from_dsets(*[Samples([(torch.randn(8, 3), 0)] * 4)] * 2, bs=2, num_workers=0, device="cpu")
    learn = Learner(loaders, model, loss_func=nn.CrossEntropyLoss(), path=tmp_path)
    learn.fit(1)
    assert rows(br.audit(learn.save("stage"))) == rows(br.audit(learn)) == rows(br.audit(model))
    learn.export("export.pkl")
    with pytest.raises(br.InputError, match="pickled model"):
        br.audit(tmp_path / "export.pkl")


def test_safetensors_whole_and_sharded(model, tmp_path):
    state, expected = model.state_dict(), rows(br.audit(model))
    save_file(state, tmp_path / "whole.safetensors")
    assert rows(br.audit(tmp_path / "whole.safetensors")) == rows(br.audit(tmp_path)) == expected
    shards = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(state)}
    for shard in set(shards.values()):
        save_file({name: state[name] for name in state if shards[name] == shard}, tmp_path / shard)
    (tmp_path / "whole.safetensors").unlink()
    assert rows(br.audit(tmp_path)) == expected
    (index := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert rows(br.audit(tmp_path)) == rows(br.audit(index)) == expected
    (tmp_path / shard).unlink()
    with pytest.raises(br.InputError, match="is missing"):
        br.audit(tmp_path)


def test_tied_weights_count_once_and_two_networks_both_count(tmp_path):
    tied = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9, bias=False))
    tied[1].weight = tied[0].weight
    torch.save({"generator": tied.state_dict(), "critic": nn.Linear(2, 2, bias=False).state_dict()}, tmp_path / "a.pt")
    assert br.audit(tied)["name"].tolist() == ["0.weight"]
    assert br.audit(tmp_path / "a.pt")["name"].tolist() == ["generator.0.weight", "critic.weight"]


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_runs_and_the_offered_line_converts(model, tmp_path, zipped):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for content in (Marker(), {"model": model, "anchors": torch.ones(2, 2)}, model):
        torch.save(content, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
        with pytest.raises(br.InputError, match="pickled model") as refusal:
            br.audit(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
    line = str(refusal.value).splitlines()[1].strip()
    exec(line.replace('"weights.pt"', repr(str(tmp_path / "weights.pt"))))
    assert rows(br.audit(tmp_path / "weights.pt")) == rows(br.audit(model))


@pytest.mark.parametrize("form", ["zip", "legacy", "safetensors"])
def test_a_file_cut_anywhere_is_called_truncated(model, tmp_path, form):
    path = tmp_path / "model.bin"
    if form == "safetensors":
        save_file(model.state_dict(), path)
    else:
        torch.save(model.state_dict(), path, _use_new_zipfile_serialization=form == "zip")
    whole = path.read_bytes()
    for length in (*range(0, len(whole), 37), len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(br.InputError, match="truncated"):
            br.audit(path)


def test_other_bad_files(tmp_path):
    (tmp_path / "pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    (tmp_path / "page.pt").write_text("<html>Please sign in</html>")
    torch.save({"epoch": 3, "steps": torch.tensor(7)}, tmp_path / "none.pt")
    (tmp_path / "empty").mkdir()
    for name, message in {
        "pointer.bin": "Git LFS pointer",
        "page.pt": "not a PyTorch or safetensors",
        "none.pt": "holds no weights",
        "empty": "holds no weights",
        "absent.pt": "no file or folder",
    }.items():
        with pytest.raises(br.InputError, match=message):
            br.audit(tmp_path / name)


def test_the_command(model, tmp_path, benford):
    torch.save(model.state_dict(), path := tmp_path / "model.pt")
    *tensors, total = json.loads(benford("audit", path, "--json", "--plot", tmp_path / "depth.png").stdout)
    assert len(tensors) == 8 and total["kind"] == "total" and total["kl"] == pytest.approx(br.bl_kl(model))
    assert total["kl_uniform"] > total["kl_normal"] > 0
    assert (tmp_path / "depth.png").read_bytes().startswith(b"\x89PNG")
    path.write_bytes(path.read_bytes()[:500])
    refusal = benford("audit", path, status=2)
    assert "truncated" in refusal.stderr and "Traceback" not in refusal.stderr


@pytest.mark.slow
def test_analysis_loads_neither_fastai_nor_matplotlib():
    code = "import sys, torch, benford_research as br; m = torch.nn.Linear(9, 9); br.bl_kl(m); br.audit(m)"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert not {{'fastai', 'matplotlib'}} & set(sys.modules)"], check=True
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="a process's peak memory can be reset only on Linux")
def test_an_audit_of_safetensors_holds_one_tensor_at_a_time(tmp_path):
    from benford_research.bench.data import prepare_audit, write_checkpoint
    from benford_research.bench.timing import peak_memory

    path = write_checkpoint(tmp_path / "large.safetensors", tensors=12, side=2048)
    assert peak_memory(prepare_audit, path).median < 2 * 4 * 2048**2


def test_a_layer_named_after_an_optimiser_is_kept(tmp_path):
    net = nn.ModuleDict({"optimizer_head": nn.Linear(4, 4, bias=False)})
    moments = {"optimizer.state.0.square_avg": torch.ones(4, 4), "optimizer_state.0.v": torch.ones(4, 4)}
    save_file(net.state_dict() | moments, path := tmp_path / "net.safetensors")
    for source in net, net.state_dict(), path:
        assert br.audit(source)["name"].tolist() == ["optimizer_head.weight"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("state", [{"w": torch.zeros(9, 9)}, {"bias": torch.ones(9)}])
def test_the_plot_says_when_there_are_no_digits(state):
    assert plot_depth(br.audit(state)).get_title() == "No weight has any digits"


STATE_LIKE = ["optimizer", "optimizers", "opt", "optim_head", "scaler", "upscaler", "scheduler", "callbacks", "loops"]


def test_layers_named_like_training_state_are_kept(tmp_path):
    net = nn.ModuleDict({name: nn.Sequential(nn.Linear(4, 4)) for name in [*STATE_LIKE, "hypers"]})
    net["scaler"][0].register_parameter("exp_avg", nn.Parameter(torch.rand(4)))
    net["optimizer"].register_parameter("soft_mask", nn.Parameter(torch.rand(4, 4)))
    nested = {name: layer.state_dict() for name, layer in net.items()}
    torch.save(nested, tmp_path / "nested.pt")
    save_file(net.state_dict(), tmp_path / "flat.safetensors")
    for source in net.state_dict(), nested, tmp_path / "nested.pt", tmp_path / "flat.safetensors":
        assert rows(br.audit(source)) == rows(br.audit(net))


def test_all_that_is_left_out_is_listed(model, tmp_path):
    others = {"adam": adam_state(model), "plateau": {"best": torch.tensor(0.3)}, "ids": torch.arange(3)}
    others["extra"] = argparse.Namespace(table=torch.ones(2, 2))
    for key in "model", "generator":
        torch.save({key: model.state_dict(), **others}, tmp_path / "run.pt")
        table = br.audit(tmp_path / "run.pt")
        assert len(table) == 8
        assert all(name in " ".join(table.attrs["notes"]) for name in [*others, "1.num_batches_tracked"])
    assert table.attrs["skipped"]["adam"] == "as an optimiser's state"


@pytest.mark.parametrize("by_name", [False, True])
def test_a_flattened_optimiser_is_left_out_under_any_key(model, by_name):
    names = [name for name, _ in model.named_parameters()]
    flat = {
        f"adam.{names[number] if by_name else number}.{slot}": tensor
        for number, slots in adam_state(model)["state"].items()
        for slot, tensor in slots.items()
    }
    table = br.audit(model.state_dict() | flat)
    assert rows(table) == rows(br.audit(model)) and flat.keys() < table.attrs["skipped"].keys()


def test_files_that_are_not_read_are_listed(model, tmp_path):
    torch.save(model.state_dict(), tmp_path / "scaler_net.pt")
    assert rows(br.audit(tmp_path)) == rows(br.audit(model))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    assert "scaler_net.pt" in " ".join(br.audit(tmp_path).attrs["notes"])


def test_a_weight_that_is_taken_for_a_buffer_is_named():
    table = br.audit({"fc.weight": torch.rand(4, 4), "pe": torch.rand(9, 4), "mask": torch.ones(4, 4).tril()})
    assert table["kind"].tolist() == ["weight", "buffer", "buffer"] and "pe, mask" in table.attrs["notes"][0]


def test_a_buffer_that_may_be_pooled_is_named():
    net = nn.Linear(4, 4)
    net.register_buffer("queue", torch.rand(4, 9))
    assert "queue" in " ".join(br.audit(net.state_dict()).attrs["notes"])
    assert not br.audit(net).attrs["notes"] and not br.audit(nn.LSTM(4, 4).state_dict()).attrs["notes"]


def test_numpy_arrays_that_are_left_out_are_listed(tmp_path):
    content = {"fc.weight": torch.rand(4, 4), "head.weight": np.ones((4, 4)), "ids": np.arange(3)}
    torch.save(content, tmp_path / "mixed.pt")
    skipped = br.audit(tmp_path / "mixed.pt").attrs["skipped"]
    assert list(skipped) == ["head.weight", "ids"] and "NumPy" in skipped["head.weight"]
    assert list(br.audit(content).attrs["skipped"]) == ["ids"]
    torch.save({"model": {"weight": np.ones((4, 4))}}, tmp_path / "arrays.pt")
    with pytest.raises(br.InputError, match="NumPy"):
        br.audit(tmp_path / "arrays.pt")


@pytest.mark.parametrize("names", [("m-00001-of-00002", "m-00002-of-00002"), ("a", "b")])
def test_one_shard_is_called_a_shard(names, tmp_path):
    shards = {f"{name}.weight": f"{name}.safetensors" for name in names}
    for name, shard in shards.items():
        save_file({name: torch.rand(4, 4)}, tmp_path / shard)
    if "a" in names:
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert "one of 2 shards" in " ".join(br.audit(tmp_path / shard).attrs["notes"])
    assert "shards" not in " ".join(br.audit(tmp_path).attrs["notes"])


def test_a_deque_beside_the_model(model, tmp_path):
    content = {"model": model.state_dict(), "losses": deque([0.3, 0.2], 5), "replay": deque([torch.ones(2, 2)])}
    torch.save(content, tmp_path / "run.pt")
    for source in content, tmp_path / "run.pt":
        table = br.audit(source)
        assert rows(table) == rows(br.audit(model)) and "replay" in table.attrs["skipped"]


@pytest.mark.parametrize("zipped", [True, False])
def test_a_later_pickle_protocol_is_named_and_the_offered_line_converts(model, tmp_path, zipped):
    torch.save(model.state_dict(), tmp_path / "model.pt", pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    with pytest.raises(br.InputError, match="pickle_protocol=4") as refusal:
        br.audit(tmp_path / "model.pt")
    exec(str(refusal.value).splitlines()[1].strip().replace('"weights.pt"', repr(str(tmp_path / "weights.pt"))))
    assert rows(br.audit(tmp_path / "weights.pt")) == rows(br.audit(model))


def test_a_pruned_model_is_scored_by_the_weights_that_it_uses(tmp_path):
    layer = nn.Linear(30, 30)
    prune.l1_unstructured(layer, "weight", 0.9)
    save_file(layer.state_dict(), tmp_path / "model.safetensors")
    tables = [br.audit(source) for source in (layer, layer.state_dict(), tmp_path)]
    for table in tables:
        assert rows(table) == rows(br.audit({"weight": layer.weight.detach(), "bias": layer.bias.detach()}))
        assert "Pruned" in str(table.attrs["notes"])


def test_the_factors_of_a_weight_are_named_as_such():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(30, 30))
    assert "computes its weights from them" in str(br.audit(layer).attrs["notes"])


def test_weights_in_subfolders_are_listed(model, tmp_path):
    (tmp_path / "head").mkdir()
    save_file(model.state_dict(), tmp_path / "head/model.safetensors")
    with pytest.raises(br.InputError, match="head/model.safetensors"):
        br.audit(tmp_path)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert "head/model.safetensors" in str(br.audit(tmp_path).attrs["notes"])


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int8])
def test_quantised_values_and_their_scales_are_not_weights(tmp_path, dtype):
    tensors = {
        "a.weight": torch.randn(64, 64),
        "b.weight": torch.ones(8, 8).to(dtype),
        "b.weight_scale": torch.ones(8, 1),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    for source in tensors, tmp_path / "model.safetensors":
        table = br.audit(source)
        assert list(table.name) == ["a.weight"] and set(table.attrs["skipped"]) == {"b.weight", "b.weight_scale"}


def test_shards_of_two_saves_are_not_pooled(tmp_path):
    for count in (2, 3):
        save_file({"a.weight": torch.rand(4, 4)}, tmp_path / f"model-00001-of-0000{count}.safetensors")
    with pytest.raises(br.InputError, match="several checkpoints"):
        br.audit(tmp_path)


@pytest.mark.parametrize("suffix, save", [("safetensors", save_file), ("bin", torch.save)])
def test_a_tensor_that_only_the_index_has_is_named(tmp_path, suffix, save):
    save({"a.weight": torch.rand(4, 4)}, tmp_path / f"part.{suffix}")
    index = tmp_path / f"model.{suffix}.index.json"
    index.write_text(json.dumps({"weight_map": dict.fromkeys(["a.weight", "c.weight"], f"part.{suffix}")}))
    assert "lists: c.weight" in str(br.audit(index).attrs)


Head = namedtuple("Head", "weight")
WEIGHT = nn.Parameter(torch.ones(3, 4))
HOLDERS = [nn.ParameterDict({"a": WEIGHT}), nn.ModuleDict({"a": nn.Linear(3, 4)}), UserDict(a=WEIGHT), Head(WEIGHT)]


@pytest.mark.parametrize("holder", [*HOLDERS, argparse.Namespace(a=WEIGHT)], ids=lambda holder: type(holder).__name__)
def test_tensors_in_any_holder_are_read_or_listed(holder, model, tmp_path):
    torch.save(content := {"encoder": model.state_dict(), "prompts": holder}, tmp_path / "run.pt")
    for table in map(br.audit, (content, tmp_path / "run.pt")):
        assert "prompts" in " ".join([*table["name"], *table.attrs["notes"]])


def test_tied_weights_that_were_saved_as_copies_are_pointed_out(tmp_path):
    shared = torch.randn(9, 4)
    tensors = {"a.weight": shared, "b.weight": shared.clone(), "c.weight": shared + 1}
    save_file(tensors | {"d.weight": torch.ones(3, 3), "e.weight": torch.ones(3, 3)}, tmp_path / "m.safetensors")
    (note,) = (note for note in br.audit(tmp_path).attrs["notes"] if "copies" in note)
    assert note.endswith(": a.weight = b.weight.")


def test_parts_of_a_checkpoint_with_the_same_layers_are_pointed_out():
    weights = torch.nn.Sequential(torch.nn.Linear(20, 20), torch.nn.Linear(20, 5)).state_dict()
    notes = br.audit({"cnn": weights, "fisher": {name: value**2 for name, value in weights.items()}}).attrs["notes"]
    assert "have the same layers" in str(notes) and "fisher" in str(notes)
    assert "same layers" not in str(br.audit(weights).attrs["notes"])


def test_weights_that_are_missed_or_counted_twice_are_pointed_out():
    fused = torch.randn(24, 8)
    parts = {f"{name}.weight": part for name, part in zip("qkv", fused.split(8), strict=True)}
    assert "overlaps" not in str(br.audit(parts).attrs["notes"])
    assert "q.weight overlaps" in str(br.audit({"qkv.weight": fused} | parts).attrs["notes"])
    assert "them): b.weight." in str(br.audit(parts | {"b.weight": fused.tolist()}).attrs["notes"])


def test_a_dictionary_with_attributes_is_read_as_a_plain_one(model):
    class Attributes(dict):
        __getattr__ = dict.__getitem__

    assert "head" in str(br.audit(Attributes(model=model.state_dict(), head={"weight": WEIGHT})).attrs["notes"])


def test_tensors_whose_dotted_names_collide_are_pointed_out():
    assert "one name: a.b.weight" in str(br.audit({"a": {"b.weight": WEIGHT}, "a.b": {"weight": 2 * WEIGHT}}).attrs)


def test_weights_in_other_formats_and_in_plain_lists_are_listed(tmp_path):
    for name in ("encoder.pt", "decoder.pth.tar"):
        torch.save({"weight": WEIGHT}, tmp_path / name)
    assert "decoder.pth.tar" in str(br.audit(tmp_path).attrs["notes"])
    layer = nn.Linear(4, 4)
    layer.heads = [nn.Linear(4, 2)]
    assert "plain list or dictionary: heads" in str(br.audit(layer).attrs["notes"])


def test_what_only_resembles_a_weight_is_pointed_out():
    assert "may be buffers" in str(br.audit({"fc.weight": WEIGHT, "fc_weight_fisher": WEIGHT**2}).attrs["notes"])
    packed = {"fc.weight": WEIGHT, "q.weight": WEIGHT.bfloat16(), "q.weight.absmax": torch.ones(2)}
    assert br.audit(packed)["name"].tolist() == ["fc.weight"]


def test_a_model_beside_its_settings_is_no_optimiser(model):
    assert len(br.audit({"state": model.state_dict(), "hypers": {"lr": 0.1}})) == len(br.audit(model))


def test_codes_whose_scale_is_in_another_shard_are_left_out(tmp_path):
    save_file({"a.weight": WEIGHT, "q.weight": WEIGHT.to(torch.float8_e4m3fn)}, tmp_path / "m-1-of-2.safetensors")
    save_file({"q.weight_scale": torch.ones(1)}, tmp_path / "m-2-of-2.safetensors")
    assert br.audit(tmp_path)["name"].tolist() == ["a.weight"]


def test_a_model_beside_an_optimisers_keys_is_read(model):
    assert len(br.audit({"generator": model.state_dict(), **adam_state(model)})) == len(br.audit(model))


def test_copies_from_several_epochs_are_pointed_out(model):
    first, second = ({name: scale * value for name, value in model.state_dict().items()} for scale in (1, 2))
    for content in ({"epoch_10": first, "epoch_20": second}, {"run": {"best": first, "last": second}}):
        assert "the same layers" in str(br.audit(content).attrs["notes"])


@pytest.mark.parametrize("name", ["m-00001-of-00002.fp16.safetensors", "model_00001-of-00002.safetensors"])
def test_half_of_the_shards_are_refused_under_any_name(tmp_path, name):
    save_file({"a.weight": WEIGHT}, tmp_path / name)
    with pytest.raises(br.InputError, match="1 of 2 shards"):
        br.audit(tmp_path)


def test_a_hole_in_a_checkpoint_is_refused_or_pointed_out(tmp_path):
    for save, name in [(torch.save, "m.pt"), (save_file, "m.safetensors")]:
        save({"a.weight": torch.randn(100, 100)}, path := tmp_path / name)
        path.write_bytes((content := path.read_bytes())[:9000] + bytes(9000) + content[18_000:])
    assert "Long runs of zeros" in str(br.audit(path).attrs["notes"])
    with pytest.raises(br.InputError, match="damaged"):
        br.audit(tmp_path / "m.pt")


def test_parts_that_were_saved_apart_are_named(model):
    state, fisher = model.state_dict(), {"0.weight": WEIGHT**2}
    assert "saved apart" not in str(br.audit({"G": state}).attrs["notes"])
    assert "masks: run.G, run.fisher." in str(br.audit({"run": {"G": state, "fisher": fisher}}).attrs["notes"])


@pytest.mark.parametrize("ours, other", [("model.", "optimizer.state.mu."), ("model/", "copy/"), ("", "shadow.")])
def test_a_copy_under_any_prefix_is_pointed_out(model, ours, other):
    state = {name: value for name, value in model.state_dict().items() if value.is_floating_point()}
    flat = {prefix + name: scale * value for scale, prefix in [(1, ours), (2, other)] for name, value in state.items()}
    assert "the same layers" in str(br.audit(flat).attrs["notes"])


def test_what_a_trainer_holds_beside_its_model_is_listed(model):
    assert "dictionary: head." in str(br.audit(argparse.Namespace(model=model, head=nn.Linear(2, 2))).attrs["notes"])


def test_lists_of_floats_and_oddly_named_files_are_listed(model, tmp_path):
    (tmp_path / "old").mkdir()
    torch.save(model.state_dict(), tmp_path / "old" / "epoch_3")
    torch.save({**model.state_dict(), "head.bias": [0.5, 0.25], "betas": (0.9, 0.99)}, tmp_path / "model.pt")
    assert set(br.audit(tmp_path).attrs["skipped"]) == {"old/epoch_3", "head.bias", "1.num_batches_tracked"}


def test_a_kernel_beside_weights_may_be_a_buffer(model):
    kernel = {"blur.kernel": torch.rand(3, 3)}
    assert "may be buffers" in " ".join(br.audit(model.state_dict() | kernel).attrs["notes"])
    assert "may be buffers" not in " ".join(br.audit(kernel).attrs["notes"])


@pytest.mark.parametrize(
    "name, tensor, words",
    [("x.weight", torch.rand(9, 9).to(torch.float8_e4m3fn), "8 bits"), ("x._flat_param", torch.rand(81), "flattened")],
)
def test_rows_whose_digits_mislead_get_a_note(model, name, tensor, words):
    assert any(words in note and name in note for note in br.audit(model.state_dict() | {name: tensor}).attrs["notes"])


def test_class_weights_are_not_taken_for_the_model(model):
    assert "encoder.0.weight" in set(br.audit({"weights": [torch.ones(3)], "encoder": model.state_dict()}).name)


def test_layers_in_a_plain_list_are_listed_wherever_their_model_lies():
    net = nn.Linear(8, 8)
    net.heads = [nn.Linear(8, 8)]
    assert "heads" in br.audit({"model": net}).attrs["skipped"]
    assert "G.heads" in br.audit({"G": net, "D": nn.Linear(8, 8)}).attrs["skipped"]


class Slotted:
    __slots__ = ("weight",)


def test_whatever_a_dictionary_holds_gets_rows_or_is_listed(model):
    (slotted := Slotted()).weight = torch.randn(8, 8)
    held = {"first": model.parameters(), "second": slotted, "third": argparse.Namespace(weight=np.ones((8, 8)))}
    table = br.audit(held | {"values": model.state_dict().values(), "epoch": 3})
    assert set(held) <= set(table.attrs["skipped"]) and "epoch" not in table.attrs["skipped"]
    assert len(table) == len(br.audit(model))


def test_weights_that_are_not_finite_get_a_note():
    weight = torch.randn(8, 8).tril()
    assert not br.audit({"a.weight": weight}).attrs["notes"]
    weight[0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    assert "a.weight has NaN or infinite values (3)" in br.audit({"a.weight": weight}).attrs["notes"][0]
    with pytest.raises(br.InputError, match="b.weight: The tensor has no values"):
        br.audit({"a.weight": weight, "b.weight": torch.ones(2, 2, device="meta")})


def test_weights_behind_a_link_are_listed(model, tmp_path):
    for name in ("main", "elsewhere"):
        (tmp_path / name).mkdir()
        torch.save(model.state_dict(), tmp_path / name / "model.pt")
    (tmp_path / "main/head").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "main")
    assert [name for name in br.audit(tmp_path / "main").attrs["skipped"] if name.endswith(".pt")] == ["head/model.pt"]


def test_weights_that_are_empty_or_flattened_get_a_note(model):
    def notes(weight):
        return " ".join(br.audit(model.state_dict() | {"0.weight": weight}).attrs["notes"])

    assert "not gathered before saving: 0.weight." in notes(torch.empty(0))
    assert "flattened layers: 0.weight." in notes(model[0].weight.flatten())
    assert "0.weight" not in notes(model[0].weight)


def test_a_file_among_numbered_ones_may_be_a_shard(model, tmp_path):
    for name in ("consolidated.00.pth", "consolidated.01.pth", "model.pt"):
        torch.save(model.state_dict(), tmp_path / name)
    shard, whole = (" ".join(br.audit(tmp_path / name).attrs["notes"]) for name in ("consolidated.00.pth", "model.pt"))
    assert "part of a model: consolidated.01.pth." in shard and "part of a model" not in whole


def test_the_flat_state_of_any_optimiser_is_left_out(model):
    state = {"opt.state.0.sum": torch.rand(16, 8, 3), "opt.state.0.step": torch.tensor(3.0)}
    assert rows(br.audit(model.state_dict() | state)) == rows(br.audit(model.state_dict()))


@pytest.mark.parametrize("form", ["grad_{}", "fisher:{}", "{}_avg"])
def test_copies_whose_names_are_marked_in_any_way_get_a_note(model, form):
    state = model.state_dict()
    copies = {form.format(name): torch.rand(value.shape) for name, value in state.items()}
    assert "the same layers" in " ".join(br.audit(state | copies).attrs["notes"])


def test_a_name_in_two_shards_gets_a_note(tmp_path):
    for number in (1, 2):
        save_file({"fc.weight": torch.randn(8, 8)}, tmp_path / f"m-{number}-of-2.safetensors")
    assert "several tensors have the name: fc.weight." in " ".join(br.audit(tmp_path).attrs["notes"])


def test_a_layer_deep_in_plain_lists_is_listed():
    net = nn.Linear(8, 8)
    net.heads = [[[[[[nn.Linear(8, 8)]]]]]]
    net.heads.insert(0, net.heads)
    assert "heads" in br.audit(net).attrs["skipped"]


def test_a_short_tail_of_zeros_gets_a_note(tmp_path):
    (weight := torch.randn(90, 90)).view(-1)[-500:] = 0
    save_file({"fc.weight": weight}, tmp_path / "m.safetensors")
    assert "runs of zeros" in " ".join(br.audit(tmp_path).attrs["notes"])


def test_the_two_directions_of_an_lstm_are_no_copies():
    assert not br.audit(nn.LSTM(8, 8, bidirectional=True).state_dict()).attrs["notes"]


def test_two_saves_in_one_file_are_refused(tmp_path):
    with (tmp_path / "m.pt").open("wb") as file:
        for name in ("encoder", "decoder"):
            torch.save({f"{name}.weight": torch.randn(8, 8)}, file)
    with pytest.raises(br.InputError, match="two calls of torch.save"):
        br.audit(tmp_path / "m.pt")


HOLDERS = {
    "method": lambda layer: layer.forward,
    "closure": lambda layer: lambda x: layer(x),
    "partial": lambda layer: partial(nn.functional.linear, weight=layer.weight),
    "tensor": lambda layer: layer.weight.detach(),
    "matrices": lambda layer: [layer.weight.detach()],
    "array": lambda layer: layer.weight.detach().numpy(),
    "objects": lambda layer: np.array([layer], object),
    "frozen": lambda layer: torch.jit.freeze(torch.jit.script(layer.eval())),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_weights_that_a_model_holds_in_any_other_way_are_listed(holder):
    net = nn.Linear(8, 8)
    net.encode = HOLDERS[holder](nn.Linear(8, 8))
    assert list(br.audit(net).attrs["skipped"]) == ["encode"]


def test_tensors_in_the_attributes_of_a_dictionary_are_listed(model):
    (settings := AttributeDict(lr=0.1)).head = model.state_dict()
    assert "D.head" in br.audit({"G": model.state_dict(), "D": settings}).attrs["skipped"]


def test_a_layer_of_the_class_is_listed():
    class Sharing(nn.Linear):
        shared = nn.Linear(8, 5)

    assert list(br.audit(Sharing(8, 8)).attrs["skipped"]) == ["shared"]


HeadStateDict = namedtuple("HeadStateDict", "weights")


@pytest.mark.parametrize("container", [HeadStateDict, torch.fx.immutable_collections.immutable_dict])
def test_a_dictionary_that_is_pickled_with_its_contents_keeps_them(container, tmp_path):
    head = container({"weight": torch.randn(8, 8)})
    torch.save({"encoder": {"weight": torch.randn(8, 8)}, "head": head}, tmp_path / "m.pt")
    assert br.audit(tmp_path / "m.pt")["name"].tolist() == ["encoder.weight", "head.weight"]


def test_layers_in_slots_and_weights_beside_a_trainers_model_are_listed(model):
    net = nn.Linear(8, 8)
    net.heads = Slotted()
    net.heads.weight = nn.Linear(8, 3)
    assert set(br.audit(argparse.Namespace(model=net, best=model.state_dict())).attrs["skipped"]) == {"heads", "best"}


def test_a_copy_within_a_live_model_gets_a_note(model):
    pair = nn.ModuleDict({"online": model, "target": deepcopy(model)})
    assert "the same layers" in " ".join(br.audit(pair).attrs["notes"])


def blocks():
    torch.manual_seed(0)
    return nn.Sequential(*[nn.Linear(64, 64) for _ in range(8)]).state_dict()


def test_moments_that_are_filed_before_their_parameter_are_skipped():
    moments = {f"optimizer.{moment}.7.weight": torch.rand(64, 64) for moment in ("exp_avg", "exp_avg_sq")}
    assert set(br.audit(blocks() | moments).attrs["skipped"]) == set(moments)


@pytest.mark.parametrize("name", ["smooth.weight", "8.weight"])
def test_a_near_copy_of_one_layer_is_told_by_its_values(name):
    copy = {name: blocks()["7.weight"] + 0.01 * torch.randn(64, 64)}
    assert f"7.weight and {name}" in " ".join(br.audit(blocks() | copy).attrs["notes"])
    assert "alike" not in " ".join(br.audit(blocks()).attrs["notes"])


def test_small_training_state_under_a_parameters_name_is_skipped_or_named():
    state = {"optimizer.acc_delta.7.weight": torch.rand(64, 64), "optimizer.row_var.7.weight": torch.rand(64, 1)}
    found = br.audit(blocks() | state | {"adam_m.7.weight": torch.randn(64, 64)}).attrs
    assert set(found["skipped"]) == set(state) and "adam_m.7.weight" in " ".join(found["notes"])


def test_a_small_transformers_attention_is_no_copy():
    notes = br.audit(nn.Transformer(32, 2, 1, 1, 32, batch_first=True)).attrs["notes"]
    assert "the same layers" not in " ".join(notes)


def test_a_moment_beside_a_model_of_one_layer_gets_a_note():
    found = br.audit({"model.fc.weight": torch.randn(10, 64), "adam_v.fc.weight": torch.rand(10, 64)})
    assert "the same layers" in " ".join(found.attrs["notes"])


def test_a_layer_with_a_vector_named_step_is_no_optimiser():
    assert not br.audit({"state.0.A": torch.randn(8, 8), "state.0.step": torch.rand(8)}).attrs["skipped"]
