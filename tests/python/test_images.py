"""Reading and writing images, and `treadle fit` and `render`."""

import json
import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import treadle
from support.field_cases import grid, mlp
from support.jpeg import jpeg_of
from support.png import png
from support.resources import ROOT
from treadle import fields

SMALL = {"encoding": grid(log2_hashmap_size=10), "network": mlp(32), "loss": {"otype": "L2"}}
SMALL["optimizer"] = {"learning_rate": 0.01, "epsilon": 1e-15}
QUICK = ["--steps", "300", "--batch-size", "1000"]


def picture(channels):
    """uint8 [24, 40, channels], smooth, and different in every direction."""
    y, x = np.mgrid[:24, :40]
    planes = [128 + 100 * np.sin(x / 7 + k) * np.cos(y / (5 + k)) for k in range(channels)]
    return np.stack(planes, -1).astype(np.uint8)


def converted(data, *options):
    command = ["ffmpeg", "-v", "error", "-i", "-", *options, "-"]
    return subprocess.check_output(command, input=data)


def jpeg(pixels):
    return converted(png(pixels), "-q:v", "1", "-pix_fmt", "yuvj444p", "-f", "mjpeg")


@pytest.fixture
def read(tmp_path):
    def from_bytes(data):
        (tmp_path / "image").write_bytes(data)
        return np.asarray(fields.read_image(tmp_path / "image"))

    return from_bytes


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pngs_of_8_and_16_bits_are_read_and_written(read, tmp_path, channels):
    pixels = picture(channels)
    wide = pixels.astype(np.uint16) * 251
    np.testing.assert_allclose(read(png(pixels)), pixels / 255, atol=1e-7)
    np.testing.assert_allclose(read(png(wide)), wide / 65535, atol=1e-7)
    fields.write_png(tmp_path / "written.png", pixels / 255)
    layout = ["gray", "ya8", "rgb24", "rgba"][channels - 1]
    raw = converted((tmp_path / "written.png").read_bytes(), "-pix_fmt", layout, "-f", "rawvideo")
    assert raw == pixels.tobytes()


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_pngs_with_several_pixels_in_a_byte_are_read(read, bits):
    levels = picture(1) >> (8 - bits)
    packed = np.packbits(np.unpackbits(levels, -1)[..., -bits:].reshape(24, -1), -1)[..., None]
    grey = png(packed, size=(40, 24), bits=bits)
    np.testing.assert_allclose(read(grey), levels / (2**bits - 1), atol=1e-7)
    palette = np.random.default_rng(0).integers(0, 256, (2**bits, 3), np.uint8)
    indexed = png(packed, 3, [(b"PLTE", palette.tobytes())], (40, 24), bits)
    np.testing.assert_allclose(read(indexed), palette[levels[..., 0]] / 255, atol=1e-7)


def test_palettes_and_interlacing_are_undone(read):
    palette = np.random.default_rng(0).integers(0, 256, (256, 4), np.uint8)
    chunks = [(b"PLTE", palette[:, :3].tobytes()), (b"tRNS", palette[:, 3].tobytes())]
    np.testing.assert_allclose(
        read(png(picture(1), 3, chunks)) * 255, palette[picture(1)[..., 0]], 1e-6
    )
    interlaced = converted(png(picture(3)), "-flags", "+ildct", "-c:v", "png", "-f", "image2pipe")
    assert interlaced[28] == 1
    assert np.array_equal(read(interlaced), read(png(picture(3))))


@pytest.mark.parametrize(
    ("orientation", "turn"),
    [
        (1, lambda x: x),
        (2, np.fliplr),
        (3, lambda x: np.rot90(x, 2)),
        (4, np.flipud),
        (5, lambda x: x.swapaxes(0, 1)),
        (6, lambda x: np.rot90(x, -1)),
        (7, lambda x: np.rot90(x, 2).swapaxes(0, 1)),
        (8, np.rot90),
    ],
)
def test_a_jpeg_is_turned_as_its_exif_data_says(read, orientation, turn):
    order, mark = [(">", b"MM"), ("<", b"II")][orientation % 2]
    exif = (
        b"Exif\0\0"
        + mark
        + struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    )
    data = jpeg(picture(3))
    tagged = data[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + data[2:]
    np.testing.assert_allclose(read(tagged), turn(picture(3)) / 255, atol=0.05)


def test_a_png_is_turned_as_its_exif_data_says(read):
    exif = b"MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, 8, 0, 0)
    data = png(picture(3), chunks=[(b"eXIf", exif)])
    np.testing.assert_allclose(read(data), np.rot90(picture(3)) / 255, atol=1e-7)


def test_only_a_jpegs_own_scans_count_towards_the_limit(read):
    data, scans = jpeg_of(picture(3), progressive=True), b"\xff\xda\0\2" * 300
    comment = b"\xff\xfe" + struct.pack(">H", len(scans) + 2) + scans
    assert np.array_equal(read(data[:2] + comment + data[2:] + scans), read(data))


def test_a_jpeg_may_have_any_number_of_segments(read):
    """To keep each in a list, as libjpeg does, would take hours."""
    data = jpeg_of(picture(3))
    assert np.array_equal(read(data[:2] + b"\xff\xe1\0\2" * 3_000_000 + data[2:]), read(data))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_plain_and_progressive_jpegs_are_read(read, channels, progressive):
    data = jpeg_of(picture(channels), progressive=progressive)
    np.testing.assert_allclose(read(data), picture(channels) / 255, atol=2.01 / 255)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_for_print_gives_the_colours_of_its_inks(read, progressive):
    inks = picture(4) / 255
    expected = (1 - inks[..., :3]) * (1 - inks[..., 3:])
    stored = 255 - picture(4)
    np.testing.assert_allclose(read(jpeg_of(stored, progressive=progressive)), expected, atol=0.015)

    # YCCK takes the three coloured inks for red, green and blue.
    to_luma = [[0.299, -0.168736, 0.5], [0.587, -0.331264, -0.418688], [0.114, 0.5, -0.081312]]
    stored[..., :3] = np.rint(picture(4)[..., :3] @ np.array(to_luma) + [0, 128, 128])
    data = jpeg_of(stored, transform=2, progressive=progressive)
    np.testing.assert_allclose(read(data), expected, atol=0.015)


def test_a_jpeg_with_its_colour_at_half_the_size_is_read(read):
    data = converted(png(picture(3)), "-q:v", "1", "-pix_fmt", "yuvj420p", "-f", "mjpeg")
    assert np.abs(read(data) - picture(3) / 255).mean() < 0.02


def test_a_jpeg_needs_no_end_marker(read):
    assert np.array_equal(read(jpeg(picture(3))[:-2]), read(jpeg(picture(3))))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "it is empty"),
        (lambda: b"GIF89a", "neither a PNG nor a JPEG"),
        (lambda: png(picture(3))[:-200], "truncated"),
        (lambda: png(picture(3)).replace(b"IDATx", b"IDATy"), "the PNG is damaged"),
        (lambda: png(picture(3), size=(40, 2_000)), "the PNG is damaged"),
        (lambda: png(picture(3), size=(900_000, 900_000)), "and the limit is"),
        (lambda: png(picture(3), size=(1_000_001, 1)), "1000000 a side"),
        (lambda: jpeg(picture(3))[:-200], "truncated"),
        (lambda: jpeg_of(picture(3), progressive=True).rpartition(b"\xff\xda")[0], "truncated"),
        (lambda: b"\xff\xd8\xff\xd9", "cannot read the JPEG"),
    ],
)
def test_a_faulty_image_is_refused_with_its_cause(read, make, message):
    with pytest.raises(treadle.FormatError, match=message):
        read(make())


@pytest.fixture
def run(program, tmp_path):
    def treadle_with(*arguments):
        return subprocess.run(
            [program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    return treadle_with


def printed_psnr(result):
    assert result.returncode == 0, result.stderr
    return float(re.match(r"PSNR ([\d.]+) dB", result.stdout)[1])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_fit_saves_a_model_that_renders_at_any_size(run, tmp_path, channels):
    (tmp_path / "my é.png").write_bytes(png(picture(channels)))
    psnr = printed_psnr(run("fit", "my é.png", "--render", "same.png", *QUICK))
    same = np.asarray(fields.read_image(tmp_path / "same.png"))
    assert psnr > 40
    assert -10 * np.log10(np.mean((same - picture(channels) / 255) ** 2)) > 40

    assert (
        run("render", "my é.field.safetensors", "-o", "large.png", "--size", "120x").returncode == 0
    )
    large = np.asarray(fields.read_image(tmp_path / "large.png"))
    np.testing.assert_allclose(large[1::3, 1::3], same, atol=1.01 / 255)
    assert (
        run("render", "my é.field.safetensors", "-o", "small.png", "--size", "x6").returncode == 0
    )
    means = same.reshape(6, 4, 10, 4, channels).mean((1, 3))
    np.testing.assert_allclose(fields.read_image(tmp_path / "small.png"), means, atol=1.01 / 255)


def test_fit_refuses_a_large_config_by_its_size(run, tmp_path):
    (tmp_path / "config.json").write_text("[" * (2**20 + 1))
    result = run("fit", "a.png", "--config", "config.json")
    assert "config.json: the file has 1048577 bytes, and the limit is 1048576" in result.stderr


def test_fit_takes_a_config_as_a_file_or_text_and_repeats_itself(run, tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg(picture(3)))
    (tmp_path / "config.json").write_text("// small\n" + json.dumps(SMALL))
    first = run("fit", "a.jpg", "--config", "config.json", "-o", "first", *QUICK)
    second = run(
        "fit", "a.jpg", "--config", json.dumps(SMALL), "-o", "second", "--threads", "1", *QUICK
    )
    assert printed_psnr(first) == printed_psnr(second) > 30
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    image = fields.read_image(tmp_path / "a.jpg")
    reports = []
    trainer = fields.fit_image(
        image, SMALL, steps=300, batch_size=1000, progress=lambda *report: reports.append(report)
    )
    assert np.array_equal(trainer.params, fields.Trainer.load(tmp_path / "first").params)
    assert reports[-1] == (300, 300, pytest.approx(printed_psnr(first), abs=0.5))


def test_on_a_terminal_fit_shows_its_psnr(program, tmp_path):
    (tmp_path / "a.png").write_bytes(png(picture(1)))
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [program, "fit", "a.png", *QUICK], cwd=tmp_path, stderr=theirs, env=environment, check=True
    )
    assert re.search(rb"Fitting a.png \[.*\d+% PSNR \d+\.\d dB", os.read(ours, 1 << 16))
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.png"], 1, "missing.png"),
        (["a.png", "--render", "./a.png"], 2, "would be overwritten"),
        (["a.png", "-o", "x", "--render", "x"], 2, "would be overwritten"),
        (["a.png", "-o", "x", "--render", "./x"], 2, "would be overwritten"),
        (["a.png", "-o", "nowhere/x"], 1, "its folder does not exist"),
        (["a.png", "-o", "b.PNG"], 2, "--render PNG draws one"),
        (["a.png", "--render", "b.jpg"], 2, "only PNG"),
        (["a.png", "--render", "b.png", "--size", "1000001x1"], 2, "is more than"),
        (["a.png", "--size", "9x9"], 2, "--size needs --render"),
        (["a.png", "--render", "b.png", "--size", "9"], 2, "expected WIDTHxHEIGHT"),
        (["a.png", "--render", "b.png", "--size", "99999x"], 2, "is more than"),
        (["a.png", "--config", '{"network": {"otype": "RNN"}}'], 1, "none of FullyFusedMLP"),
        (
            [
                "a.png",
                "--config",
                '{"loss": {"otype": "CrossEntropy"}, "optimizer": '
                '{"otype": "SGD", "learning_rate": 1e30}}',
                *QUICK,
            ],
            1,
            "NaN after 16 steps",
        ),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(run, tmp_path, arguments, status, message):
    (tmp_path / "a.png").write_bytes(png(picture(1)))
    result = run("fit", *arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_a_photograph_reaches_35_db_with_fewer_parameters_than_half_its_values(run, shared_data):
    result = run("fit", shared_data / "images/astronaut.png")
    assert printed_psnr(result) > 35
    assert int(re.search(r"(\d+) parameters", result.stdout)[1]) < 512 * 512 * 3 / 2


def test_the_example_learns_a_distance_from_its_eikonal_loss(tmp_path):
    script = ROOT / "examples/signed_distance.py"
    command = [sys.executable, script, tmp_path / "knot.png", "--steps", "300", "--size", "48"]
    output = subprocess.check_output(command, text=True)
    assert float(re.search(r"mean error of the distance: ([\d.]+)", output)[1]) < 0.03
    covered = np.asarray(fields.read_image(tmp_path / "knot.png"))[:, :48, 2] < 0.9
    assert 0.25 < covered.mean() < 0.4
