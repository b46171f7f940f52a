"""Published weights give the example models the logits that transformers' own models compute from them."""

import copy
import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import ExifTags, Image
from safetensors.torch import load_file

from examples import classify, generate, gpt2, resnet
from typednn import Cpu, Meta, WeightsError, load, load_copy

PROMPT = "A type checker reads a program before it runs, and"

# From timm's keys to those of transformers' ResNet, applied in order.
REFERENCE_KEYS = [
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^fc", "classifier.1"),
    (r"^layer(\d)", lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers"),
    (r"\.conv(\d)", lambda found: f".layer.{int(found[1]) - 1}.convolution"),
    (r"\.bn(\d)", lambda found: f".layer.{int(found[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
]

# The client retries before it gives up, so the first failure stands for the rest.
hub_failures = []


@contextmanager
def hub_or_skip():
    try:
        if not hub_failures:
            yield
            return
    except LocalEntryNotFoundError as error:
        hub_failures.append(error.__cause__ or error)
    pytest.skip(f"the Hugging Face hub cannot be reached and a file is not cached: {hub_failures[0]}")


def download(repository, name):
    with hub_or_skip():
        return hf_hub_download(repository, name)


def assert_same_logits(ours, reference):
    torch.testing.assert_close(ours.cpu(), reference, rtol=0, atol=1e-4)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="class")
def resnet_file():
    return download(classify.REPOSITORY, "model.safetensors")


@pytest.fixture(scope="class")
def photos():
    return torch.stack([classify.prepare(photo) for photo in classify.sample_photos().values()])


@pytest.fixture(scope="class")
def resnet_logits(resnet_file, photos):
    from transformers import ResNetConfig, ResNetForImageClassification

    weights = {}
    for key, tensor in load_file(resnet_file).items():
        for pattern, replacement in REFERENCE_KEYS:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    config = ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000)
    reference = ResNetForImageClassification(config).eval()
    reference.load_state_dict(weights)
    return reference(photos).logits.detach()


class TestResNet:
    def test_logits_match_the_reference(self, photos, resnet_logits):
        assert_same_logits(classify.pretrained_resnet(Cpu())(photos), resnet_logits)

    def test_load_in_place_matches_the_reference(self, resnet_file, photos, resnet_logits):
        model = resnet.ResNet18(1000, Cpu()).eval()
        load(model, resnet_file)
        assert_same_logits(model(photos), resnet_logits)

    def test_photos_are_prepared_with_the_published_settings(self):
        published = json.loads(Path(download(classify.REPOSITORY, "config.json")).read_bytes())["pretrained_cfg"]
        assert published["crop_pct"] == classify.CROP_FRACTION
        assert (tuple(published["mean"]), tuple(published["std"])) == (classify.MEAN, classify.STD)

    def test_every_device_names_the_class_of_the_reference(self, device, resnet_logits):
        with hub_or_skip():
            model, names = classify.pretrained_resnet(device), classify.class_names()
        assert model.device == device
        name, _ = classify.classify(model, classify.sample_photos()["china.jpg"], names)[0]
        assert name == names[resnet_logits[0].argmax()]

    def test_the_command_names_both_photos(self, capsys):
        with hub_or_skip():
            classify.main([])
        assert re.fullmatch(r"china.jpg: .*palace \d+%.*\nflower.jpg: sea anemone \d+%.*\n", capsys.readouterr().out)

    @pytest.mark.parametrize(("mode", "size"), [("L", (30, 500)), ("RGBA", (500, 30)), ("P", (1, 1))])
    def test_any_image_becomes_a_colour_square(self, mode, size):
        assert classify.prepare(Image.new(mode, size)).shape == (3, 224, 224)

    def test_a_photo_taken_sideways_is_turned_upright(self):
        upright = classify.sample_photos()["china.jpg"]
        sideways = upright.transpose(Image.Transpose.ROTATE_90)
        sideways.getexif()[ExifTags.Base.Orientation] = 6
        assert torch.equal(classify.prepare(sideways), classify.prepare(upright))

    def test_the_command_names_a_file_that_is_no_image(self, tmp_path, capsys):
        (tmp_path / "notes.jpg").write_text("no pixels here")
        with pytest.raises(SystemExit):
            classify.main([str(tmp_path / "notes.jpg")])
        assert "notes.jpg" in capsys.readouterr().err


@pytest.fixture(scope="class")
def gpt2_file():
    return download(generate.REPOSITORY, "model.safetensors")


@pytest.fixture(scope="class")
def model(gpt2_file):
    return generate.pretrained_gpt2(Cpu())


@pytest.fixture(scope="class")
def reference(gpt2_file):
    from transformers import GPT2LMHeadModel

    download(generate.REPOSITORY, "config.json")
    return GPT2LMHeadModel.from_pretrained(generate.REPOSITORY).eval()


@pytest.fixture(scope="class")
def tokenizer():
    with hub_or_skip():
        return generate.pretrained_tokenizer()


@pytest.fixture(scope="class")
def tokens(tokenizer):
    return torch.tensor([tokenizer.encode(PROMPT).ids])


class TestGPT2:
    def test_logits_match_the_reference(self, model, reference, tokens):
        assert_same_logits(model(tokens)[0], reference(tokens).logits)

    def test_a_longer_text_matches_in_double_precision(self, model, reference, tokens):
        """The logits are near 100, so on longer texts float32's own rounding reaches 1e-4."""
        text = tokens.repeat(1, 6)
        expected = copy.deepcopy(reference).double()(text).logits
        torch.testing.assert_close(model.to_dtype(torch.float64)(text)[0], expected, rtol=0, atol=1e-9)

    def test_the_output_layer_stays_tied(self, model):
        assert model.lm_head.weight is model.wte.weight

    def test_the_command_prints_the_greedy_text_of_the_reference(self, reference, tokenizer, tokens, capsys):
        expected = reference.generate(
            tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=12, do_sample=False
        )
        generate.main([PROMPT, "--tokens", "12"])
        assert expected.size(1) == tokens.size(1) + 12
        assert capsys.readouterr().out == tokenizer.decode(expected[0].tolist()) + "\n"

    def test_one_missed_square_transpose_loads_and_fails_the_comparison(self, gpt2_file, reference, tokens):
        def forgetful(name, stored):
            return stored if name == "h.5.attn.c_proj.weight" else generate.convert(name, stored)

        empty = gpt2.GPT2(generate.CONFIG, Meta())
        logits, _ = load_copy(empty, gpt2_file, Cpu(), rename=generate.rename, convert=forgetful)(tokens)
        with pytest.raises(AssertionError, match="not close"):
            assert_same_logits(logits, reference(tokens).logits)

    def test_a_missed_oblong_transpose_is_refused(self, gpt2_file):
        with pytest.raises(WeightsError, match=r"h\.0\.attn\.c_attn\.weight"):
            load_copy(gpt2.GPT2(generate.CONFIG, Meta()), gpt2_file, Cpu(), rename=generate.rename)

    @pytest.mark.parametrize(
        ("prompt", "count", "message"), [("", 1, "empty"), ("a", -1, "got -1"), ("a", 1024, "takes 1024 tokens")]
    )
    def test_an_impossible_request_is_refused(self, model, tokenizer, prompt, count, message):
        with pytest.raises(ValueError, match=message):
            generate.complete(model, tokenizer, prompt, count)
